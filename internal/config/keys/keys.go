// Package keys stores the API keys that `ambit auth login` is given, and the Discord bot's token.
//
// They are in auth.json in the data folder, which only its owner can read. opencode's file of the same form and
// its database are read too, and never written. Keys in config files and in variables are not found here: package
// config reads those.
package keys

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"syscall"

	"ambit/internal/config"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/private"
	"ambit/internal/policy"
	"ambit/internal/text/hint"
)

// A Key is a provider's stored API key.
type Key struct {
	Value string
	File  string
}

type storedKey struct {
	Type string `json:"type"`
	Key  string `json:"key"`
}

// keyFile keeps entries raw, so that rewriting it loses none of another kind.
type keyFile map[string]json.RawMessage

// An entry is a key or a login, from any of the files.
type entry struct {
	provider, file                    string
	Type, Key, Token, Access, Refresh string
}

// entries reads every file. Of a provider's entries, a later one outranks an earlier: opencode 2 copied auth.json into
// its database once, and has used only the database since.
func entries(p config.Places) (all []entry, err error) {
	add := func(provider, file string, raw json.RawMessage) {
		e := entry{provider: provider, file: file}
		_ = json.Unmarshal(raw, &e) // a field of another type leaves the rest readable
		all = append(all, e)
	}
	for i, path := range slices.Backward(p.KeyFiles) {
		if i == 0 && p.KeyDatabase != "" {
			rows, dbErr := readDatabase(p.KeyDatabase)
			err = errors.Join(err, dbErr)
			for _, row := range rows {
				add(row.provider, p.KeyDatabase, row.value)
			}
		}
		file, fileErr := readKeys(path)
		err = errors.Join(err, fileErr)
		for provider, raw := range file {
			add(provider, path, raw)
		}
	}
	return all, err
}

// Stored gives the stored API keys by provider, ambit's over opencode's. If one
// file cannot be read, the others' keys come with the error.
func Stored(p config.Places) (map[string]Key, error) {
	keys := map[string]Key{}
	all, err := entries(p)
	for _, e := range all {
		switch {
		case (e.Type == "api" || e.Type == "key") && e.Key != "":
			keys[e.provider] = Key{e.Key, e.file}
		case e.file == p.KeyDatabase: // opencode has switched to a login, so an earlier key may bill another account.
			delete(keys, e.provider)
		}
	}
	return keys, err
}

// Secrets gives every key and token in the key files, whether or not ambit uses it.
func Secrets(p config.Places) (secrets []string) {
	all, _ := entries(p) // Stored reports it
	for _, e := range all {
		if e.Type == "wellknown" {
			e.Key = "" // the name of a variable
		}
		secrets = append(secrets, e.Key, e.Token, e.Access, e.Refresh)
	}
	if e, _ := config.ReadEnrolment(p.HubData()); e != nil {
		secrets = append(secrets, e.Credential)
	}
	return secrets
}

// Save stores a key in ambit's own file.
func Save(p config.Places, provider, key string) error {
	raw, err := json.Marshal(storedKey{"api", key})
	if err != nil {
		return err
	}
	return changeKeys(p, func(file keyFile) bool {
		file[provider] = raw
		return true
	})
}

// Delete removes a key from ambit's own file, and reports whether it was there.
func Delete(p config.Places, provider string) (found bool, err error) {
	err = changeKeys(p, func(file keyFile) bool {
		_, found = file[provider]
		delete(file, provider)
		return found
	})
	return found, err
}

func readKeys(path string) (keyFile, error) {
	if _, err := fspath.Stat(path); config.Absent(err) {
		return nil, nil
	}
	var file keyFile
	data, err := config.ReadJSONC(path)
	if err == nil && json.Unmarshal(data, &file) != nil {
		err = &config.Error{
			Source:  policy.Source{File: path},
			Message: `must have the form {"provider": {"type": "api", "key": "..."}}`,
		}
	}
	if err != nil {
		return nil, hint.With(err, "Correct the file, or move it away and run `ambit auth login`.")
	}
	return file, nil
}

// changeKeys holds a lock, so that two logins at the same time are both saved.
func changeKeys(p config.Places, change func(keyFile) bool) error {
	if err := private.Mkdir(p.Data); err != nil {
		return hint.With(err, "Set AMBIT_DATA_DIR to a folder that you can write.")
	}
	lock, err := private.Open(p.Data+"/auth.lock", os.O_CREATE)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return &os.PathError{Op: "lock", Path: lock.Name(), Err: err}
	}
	file, err := readKeys(p.KeyFiles[0])
	if err != nil {
		return err
	}
	if file == nil {
		file = keyFile{}
	}
	if !change(file) {
		return nil
	}
	data, err := json.MarshalIndent(file, "", "  ")
	if err != nil {
		return err
	}
	return private.Replace(p.KeyFiles[0], append(data, '\n'))
}

// OAuthLogin returns the key file in which a provider has an OAuth login in place of a key, or "".
func OAuthLogin(p config.Places, provider string) string {
	all, _ := entries(p) // Stored reports it
	for _, e := range slices.Backward(all) {
		if e.provider == provider && e.Type == "oauth" {
			return e.file
		}
	}
	return ""
}
