// Manual writes the man pages and shell completions of each program into DIR/PROGRAM.
// It is a program of its own so that the released ones need not carry it.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"ambit/internal/hub/hubcli" //nolint:depguard // it documents both programs, and is linked into neither
	"ambit/internal/ui/cli"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: manual DIR")
		os.Exit(2) //nolint:forbidigo // this is main
	}
	if err := errors.Join(write(os.Args[1], cli.Tree()), write(os.Args[1], hubcli.Tree())); err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1) //nolint:forbidigo // this is main
	}
}

func write(dir string, root *cobra.Command) error {
	man, completions := filepath.Join(dir, root.Name(), "man"), filepath.Join(dir, root.Name(), "completions")
	if err := errors.Join(os.MkdirAll(man, 0o755), os.MkdirAll(completions, 0o755)); err != nil {
		return err
	}
	root.InitDefaultVersionFlag()
	script := filepath.Join(completions, root.Name())
	return errors.Join(
		writePages(man, root),
		root.GenBashCompletionFileV2(script+".bash", true),
		root.GenZshCompletionFile(script+".zsh"),
		root.GenFishCompletionFile(script+".fish", true),
	)
}

func writePages(dir string, cmd *cobra.Command) error {
	err := os.WriteFile(filepath.Join(dir, pageName(cmd)+".1"), page(cmd), 0o644)
	for _, sub := range subcommands(cmd) {
		err = errors.Join(err, writePages(dir, sub))
	}
	return err
}
