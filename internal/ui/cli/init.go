package cli

import (
	"bufio"
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/textfile"
	"ambit/internal/record/seal"
	"ambit/internal/text/printable"
)

//go:embed starters
var starterFiles embed.FS

type starter struct{ name, about string }

func starters() []starter {
	return []starter{
		{"triage", "read-only triage: looks at the host, and changes nothing"},
		{"folder", "one writable folder: this one, or --folder"},
		{"regulated", "regulated host: local model only, no sharing, encrypted; always --global"},
		{"ci", "CI review: reads the checkout and its history, and never asks"},
	}
}

type initOptions struct {
	global     bool
	folder     string
	recipients []string
}

func (c *cli) initCommand() *cobra.Command {
	var o initOptions
	cmd := &cobra.Command{
		Use:   "init [triage|folder|regulated|ci]",
		Short: "Write a starting policy, with its tests",
		Args:  cobra.MaximumNArgs(1),
		Long: "Write a commented ambit.jsonc, and ambit.test.jsonc for `ambit policy test`. " +
			"No file is overwritten.\n\n" + listStarters(),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return c.writeStarter(args[0], o)
			}
			fmt.Fprint(c.stdout, listStarters())
			if !isTerminal(c.stdin) || !isTerminal(c.stdout) {
				fmt.Fprintln(c.stdout, "Write one with: ambit init NAME [--global]")
				return nil
			}
			fmt.Fprint(c.stdout, "Which one? ")
			line, _ := bufio.NewReader(c.stdin).ReadString('\n') // no answer is no choice
			if line = strings.TrimSpace(line); line == "" {
				return nil
			}
			return c.writeStarter(line, o)
		},
	}
	cmd.Flags().BoolVar(&o.global, "global", false, "write it to your own config folder, for every project")
	cmd.Flags().StringVar(&o.folder, "folder", "", "for folder: the writable `folder`")
	cmd.Flags().StringArrayVar(&o.recipients, "recipient", nil,
		"for regulated: an age or SSH public `key`, or a file of them (repeatable)")
	return cmd
}

func listStarters() string {
	var list strings.Builder
	for i, s := range starters() {
		fmt.Fprintf(&list, "  %d  %-10s %s\n", i+1, s.name, s.about)
	}
	return list.String()
}

func (c *cli) writeStarter(name string, o initOptions) error {
	if n, _ := strconv.Atoi(name); n >= 1 && n <= len(starters()) {
		name = starters()[n-1].name
	}
	switch name = strings.ToLower(name); {
	case !slices.ContainsFunc(starters(), func(s starter) bool { return s.name == name }):
		return usagef("The choices are:\n"+strings.TrimRight(listStarters(), "\n"), "there is no starting policy %q",
			name)
	case o.folder != "" && name != "folder":
		return usagef("Leave it out.", "--folder is for `ambit init folder`")
	case len(o.recipients) > 0 && name != "regulated":
		return usagef("Leave it out.", "--recipient is for `ambit init regulated`")
	}
	places, err := c.places()
	if err != nil {
		return err
	}
	dir, blanks, remark := places.Dir, []string(nil), ""
	switch name {
	case "folder":
		blanks, err = writableFolder(places, o.folder)
	case "regulated":
		o.global = true // a project cannot set recipients
		blanks, remark, err = recipients(places, o.recipients)
	}
	if err != nil {
		return err
	}
	if o.global {
		dir = places.UserFolder
	}
	policyFile, testFile := filepath.Join(dir, "ambit.jsonc"), filepath.Join(dir, "ambit.test.jsonc")
	fill := strings.NewReplacer(blanks...)
	if err := createFrom(policyFile, name+".jsonc", fill); err != nil {
		return err
	}
	if err := createFrom(testFile, name+".test.jsonc", fill); err != nil {
		return errors.Join(err, os.Remove(policyFile))
	}
	fmt.Fprintf(c.stdout, "Wrote %s and its tests.\n%sRead it and change what does not fit. Then:\n",
		printable.Line(policyFile), remark)
	if !o.global {
		fmt.Fprintln(c.stdout, "  ambit trust")
		testFile = filepath.Base(testFile)
	}
	if strings.ContainsAny(testFile, " '\"$&;()") {
		testFile = "'" + strings.ReplaceAll(testFile, "'", `'\''`) + "'"
	}
	_, err = fmt.Fprintln(c.stdout, "  ambit policy test", printable.Line(testFile))
	return err
}

func createFrom(path, source string, fill *strings.Replacer) error {
	text, err := starterFiles.ReadFile("starters/" + source)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return usagef("Nothing was written. Move it away, and run this again.", "%s already exists", path)
	}
	if err != nil {
		return err
	}
	_, err = fill.WriteString(f, string(text))
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// inJSON is s as it stands between the quotes of a JSON string.
func inJSON(s string) string {
	quoted, _ := json.Marshal(s) // Encoding a string cannot fail.
	return string(quoted[1 : len(quoted)-1])
}

func writableFolder(places config.Places, name string) (blanks []string, err error) {
	path, err := fspath.Resolve(places.Dir, fspath.ExpandHome(cmp.Or(name, "."), places.Home))
	switch {
	case err != nil || !path.Folder:
		return nil, usagef("Make it first.", "%s is not a folder", name)
	case path.Real == "/" || strings.ContainsAny(path.Real, "*?{"):
		return nil, usagef("Name another with --folder.", "a rule for %s would take in more than one folder", path.Real)
	}
	return []string{"@FOLDER@", inJSON(path.Real)}, nil
}

// recipients takes keys or files of keys, and with none the user's own SSH public key.
func recipients(places config.Places, given []string) (blanks []string, remark string, err error) {
	const next = "Pass --recipient with an age or SSH public key whose private half is kept off this host."
	if len(given) == 0 {
		for _, name := range []string{"id_ed25519.pub", "id_rsa.pub"} {
			if path := filepath.Join(places.Home, ".ssh", name); keysIn(path) != "" {
				given = []string{path}
				remark = "Sessions will be encrypted to " + printable.Line(path) +
					". Whoever has its private key can read them: better one that is kept off this host.\n"
				break
			}
		}
	}
	var keys []string
	for _, value := range given {
		for line := range strings.Lines(cmp.Or(keysIn(fspath.ExpandHome(value, places.Home)), value)) {
			if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
				continue
			}
			if _, err := seal.ParseRecipient(line); err != nil {
				return nil, "", usagef(next, "the recipient cannot be used: %w", err)
			}
			keys = append(keys, inJSON(line))
		}
	}
	if len(keys) == 0 {
		return nil, "", usagef(next, "there is no key to encrypt sessions to, and none in ~/.ssh")
	}
	return []string{"@RECIPIENTS@", strings.Join(keys, `", "`)}, remark, nil
}

// keysIn is the text of the file at path, or "" if it is none.
func keysIn(path string) string {
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(textfile.NewReader(f), 1<<20)) // what is cut short does not parse
	return string(data)
}
