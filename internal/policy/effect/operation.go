package effect

// An Operation says how an edit changes its file.
type Operation uint8

// The operations. A move is a Remove of the old name, and a Create or a Replace of the new one.
const (
	Write    Operation = iota // open a file that exists for writing, or truncate it
	Create                    // make a name where there was none
	Replace                   // move another file into its place
	Remove                    // take the name away
	Link                      // give the file another name, through which it could be changed
	Touch                     // set its times
	Metadata                  // change its mode, owner or attributes
)
