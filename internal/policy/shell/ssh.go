package shell

import "strings"

// RunsRemotely reports whether words are an ssh that runs something on another host: the command that it is given,
// or a shell that reads its input.
func RunsRemotely(words []string) bool {
	if len(words) == 0 || !listed("ssh autossh slogin", baseName(words[0])) {
		return false
	}
	const takeValue, runNothing = "BbcDEeFIiJLlmOoPpQRSWw", "GNOQVW"
	destination := false
	for i := 1; i < len(words); i++ {
		letters, isOption := strings.CutPrefix(words[i], "-")
		if !isOption {
			if destination {
				break // The rest is the command, with options of its own.
			}
			destination = true
			continue
		}
		for at, letter := range letters {
			if strings.ContainsRune(runNothing, letter) {
				return false
			}
			if strings.ContainsRune(takeValue, letter) {
				if at == len(letters)-1 {
					i++
				}
				break
			}
		}
	}
	return destination
}
