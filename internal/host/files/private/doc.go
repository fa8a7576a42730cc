// Package private makes the folders, files and locks that only their owner may use, whatever the umask.
//
// Mkdir, Open and Replace are for the data folder, and a Lock keeps two processes from changing it at once. When the
// data folder cannot be written, Spill stores records in a spare folder elsewhere. Use what a spare folder holds only
// inside WithSpares or Spill, which lock it.
//
// A Scratch is a session's temporary folder, and a Memory is a process's folder in a memory file system. Removing
// either keeps any file that may be the only copy of a user's data.
package private
