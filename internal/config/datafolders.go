package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/private"
	"ambit/internal/text/hint"
)

const usualDataHome = ".local/share" // in a home folder

// SignpostFile is in the usual data folder, and names another data folder that is enrolled.
const SignpostFile = "folder.json"

// HubData is the data folder that holds the enrolment, the hub's policy and the highest serial.
func (p Places) HubData() string { return cmp.Or(p.Bound, p.Data) }

// accountFolders lists the usual data folders, each followed by the one that its signpost names.
func accountFolders(dataHomes []string) (folders []string) {
	for _, dataHome := range dataHomes {
		usual := fspath.Real(dataHome + "/ambit")
		folders = append(folders, usual)
		if named := signpost(usual); named != "" {
			folders = append(folders, named)
		}
	}
	return folders
}

func signpost(usual string) string {
	var named string
	if ReadHubFile(usual, SignpostFile, &named) != nil || !filepath.IsAbs(named) || !holds(named, "hub") {
		return ""
	}
	return named
}

// boundBy returns the folder among others whose enrolment applies to data, or "". If none is enrolled, a folder counts
// that still holds a hub's policy or a policy's serial.
func boundBy(data string, others []string) string {
	// Root under `sudo -E` has a user's HOME, and must leave no files of its own there.
	others = slices.DeleteFunc(slices.Clone(others), func(folder string) bool {
		info, err := os.Stat(folder)
		return folder == data || err != nil || owner(info) != os.Geteuid()
	})
	if len(others) == 0 {
		return ""
	}
	for _, mark := range []string{HubFile("", EnrolmentFile), HubFile("", HubPolicyFile), SerialFile} {
		if holds(data, mark) {
			return ""
		}
		if i := slices.IndexFunc(others, func(folder string) bool { return holds(folder, mark) }); i >= 0 {
			return others[i]
		}
	}
	return ""
}

func holds(folder, name string) bool {
	_, err := os.Lstat(filepath.Join(folder, name))
	return err == nil
}

// Enrolled reports whether an enrolment holds for the data folder.
func (p Places) Enrolled() bool { return enrolled(p.HubData()) }

func enrolled(folder string) bool { return holds(folder, HubFile("", EnrolmentFile)) }

// NeedsSignpost returns a home's usual data folder. It also reports whether a new SignpostFile is needed there to find
// the enrolment in data. A signpost that already leads to an enrolment is never replaced.
func NeedsSignpost(home, data string) (usual string, needed bool) {
	usual = fspath.Real(filepath.Join(home, usualDataHome, "ambit"))
	named := signpost(usual)
	return usual, data != usual && (named == "" || !enrolled(named))
}

// Foreign reports whether path exists and belongs to another user.
func Foreign(path string) bool {
	info, err := os.Stat(path)
	return err == nil && owner(info) != os.Geteuid()
}

// opencodeSecrets lists the files in which opencode keeps keys and tokens, as patterns. They take in a
// database's -wal and -shm files, and those of other release channels. database is $OPENCODE_DB.
func opencodeSecrets(dataHome, database string) (patterns []string) {
	folder := fspath.Real(dataHome + "/opencode")
	names := []string{"auth.json", "mcp-auth.json", "opencode.db", "opencode-*.db"}
	if database != "" && database != ":memory:" {
		names = append(names, database)
	}
	for _, name := range names {
		if !filepath.IsAbs(name) {
			name = filepath.Join(folder, name)
		}
		patterns = append(patterns, name+"*", fspath.Real(name)+"*")
	}
	return slices.Compact(patterns)
}

// findData settles the data folder, the enrolment that binds it, and what is closed to the agent.
// named gives a variable's path, and dataHome is where $XDG_DATA_HOME leads.
func (p *Places) findData(o Options, named func(variable string) string, dataHome string) (err error) {
	ownHome := cmp.Or(named("OPENCODE_DATA_DIR"), dataHome)
	p.Data = fspath.Real(cmp.Or(named("AMBIT_DATA_DIR"), filepath.Join(ownHome, "ambit")))
	p.KeyFiles = []string{fspath.Real(p.Data + "/auth.json"), fspath.Real(dataHome + "/opencode/auth.json")}
	database := cmp.Or(o.Getenv("OPENCODE_DB"), "opencode.db")
	if !filepath.IsAbs(database) {
		database = filepath.Join(dataHome, "opencode", database)
	}
	p.KeyDatabase = fspath.Real(database)

	dataHomes := []string{filepath.Join(p.Home, usualDataHome), dataHome, ownHome}
	home := listedHome()
	// The name service costs a process, so it is asked only where an enrolment could otherwise be missed.
	if home == "" && !o.Unenrolled && !enrolled(cmp.Or(boundBy(p.Data, accountFolders(dataHomes)), p.Data)) {
		if home, err = AccountHome(); err != nil {
			err = fmt.Errorf("cannot look for this account's enrolment: %w", err)
			if requiresPolicy(o.root) {
				return hint.With(err,
					"Repair the name service, or set HOME to the home folder that holds the enrolment.")
			}
			// No policy can be missed here, and a host whose directory is down is one that needs work.
			p.EnrolmentUnknown = err
		}
	}
	if home != "" { // The account's own home comes first, because anyone can change HOME.
		dataHomes = slices.Insert(dataHomes, 0, filepath.Join(home, usualDataHome))
	}
	dataHomes = slices.Compact(dataHomes)
	p.Closed = accountFolders(dataHomes)
	if !o.Unenrolled {
		p.Bound = boundBy(p.Data, p.Closed)
	}
	p.Closed = append(p.Closed, private.SparePatterns()...)
	for _, dir := range dataHomes {
		p.Closed = append(p.Closed, opencodeSecrets(dir, o.Getenv("OPENCODE_DB"))...)
	}
	return nil
}
