package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"ambit/internal/testkit"
)

func TestDocsListEveryPackage(t *testing.T) {
	missing, gone := comparePackages(t, readText(t, "../../docs/architecture.md"), os.DirFS("../.."))
	if len(missing) > 0 {
		t.Errorf("the section on packages in docs/architecture.md lacks %q", missing)
	}
	if len(gone) > 0 {
		t.Errorf("the section on packages in docs/architecture.md lists what is gone: %q", gone)
	}
}

func TestDocsCheckFindsMissingAndGonePackages(t *testing.T) {
	checkout := fstest.MapFS{
		"cmd/ambit/main.go": {}, "internal/ui/cli/a.go": {}, "internal/ui/cli/testdata/b.go": {},
		"internal/host/gate/a.go": {}, "internal/host/tool/a.go": {},
	}
	const page = "## Packages\n\n`cmd/ambit` wires, and `host/old` is no more.\n\n| folder | holds |\n|---|---|\n" +
		"| `ui/` | `ui/cli`, which has `run` |\n| `app`, `internal/host/gate` | the core |\n\n## Other\n\n`host/tool`\n"
	missing, gone := comparePackages(t, page, checkout)
	if !slices.Equal(missing, []string{"host", "host/tool"}) || !slices.Equal(gone, []string{"host/old", "app"}) {
		t.Errorf("missing: %q; gone: %q", missing, gone)
	}
}

// comparePackages holds the page's section on packages against a checkout. The section must name each top-level
// folder of internal/ and each package, by its path from there.
func comparePackages(t *testing.T, page string, checkout fs.FS) (missing, gone []string) {
	t.Helper()
	section := regexp.MustCompile(`(?ims)^## [^\n]*package.*?(?:^## |\z)`).FindString(page)
	// A single word is taken for a package only in a table cell that holds nothing but names.
	cellsOfNames := strings.Join(regexp.MustCompile("(?m)\\|(?: *`[^`|]+`,?)+ *\\|").FindAllString(section, -1), "")
	looksLikePath := regexp.MustCompile(`^[a-z][a-z0-9/]*$`)
	exists := func(name string) bool {
		_, err := fs.Stat(checkout, name)
		return err == nil
	}

	var named []string
	for _, span := range parseDocPage("", []byte(section)).spans {
		name := strings.TrimSuffix(strings.TrimPrefix(span, "internal/"), "/")
		named = append(named, name)
		top, _, nested := strings.Cut(span, "/")
		meant := nested && (top == "internal" || exists("internal/"+top)) ||
			strings.Contains(cellsOfNames, "`"+span+"`")
		if meant && looksLikePath.MatchString(name) && !exists("internal/"+name) && !exists(name) {
			gone = append(gone, name)
		}
	}
	for _, name := range packagesOf(t, checkout) {
		if !slices.Contains(named, name) {
			missing = append(missing, name)
		}
	}
	return missing, gone
}

// packagesOf lists the packages under internal/, and the top-level folders that hold them.
func packagesOf(t *testing.T, checkout fs.FS) (names []string) {
	t.Helper()
	err := fs.WalkDir(checkout, "internal", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "testdata" {
			return fs.SkipDir
		}
		if strings.HasSuffix(file, ".go") {
			name := strings.TrimPrefix(path.Dir(file), "internal/")
			top, _, _ := strings.Cut(name, "/")
			names = append(names, top, name)
		}
		return err
	})
	testkit.Must(t, err)
	slices.Sort(names)
	return slices.Compact(names)
}
