// Package tool holds the functions that the model can call, such as bash, read and edit.
//
// A call has two steps. A Tool's Plan function checks the arguments and returns a Plan, which lists the call's effects
// and changes nothing. The gate judges those effects, and only the gate calls the Plan's Preview and Run. Run gets a
// Pass, through which it asks about any effect that it finds on the way. A tool knows no policy.
//
// A Workspace holds what one session's tools share. A View adds what one conversation has read, so that write cannot
// replace content that the model has not seen. A Shell runs commands and keeps background jobs. An Output shortens
// long text and saves the rest in a file.
package tool
