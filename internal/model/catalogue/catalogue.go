// Package catalogue knows the context window and the APIs of each model of the hosted services.
//
// Its table, models.tsv, is generated from the public catalogue of models.dev by cmd/catalogue.
// The table is searched as text, so it costs nothing until it is used, and no catalogue is fetched at run time.
package catalogue

import (
	_ "embed"
	"regexp"
	"strconv"
	"strings"
)

// Each row has four fields: provider, model, window and APIs. A row whose model is "@" and an API's name has one field
// after that, the address at which the provider serves that API.
//
//go:embed models.tsv
var table string

// An API is named as the catalogue names it.
type API string

// The APIs that ambit speaks. The table names others too.
const (
	Chat      API = "chat-completions"
	Messages  API = "messages"
	Responses API = "responses"
)

// An Entry is a model that can chat and call tools.
type Entry struct {
	Name   string
	Window int // the longest prompt, in tokens
	APIs   []API
}

// Find looks a model up. A name with a date or an OpenRouter suffix, such as ":nitro", falls back to the plain name.
func Find(provider, name string) (Entry, bool) {
	rest, found := row(provider, name)
	if !found {
		name = regexp.MustCompile(`(-\d{4}-?\d\d-?\d\d|:[a-z]+)$`).ReplaceAllString(name, "")
		rest, found = row(provider, name)
	}
	if !found || strings.HasPrefix(name, "@") {
		return Entry{}, false
	}
	return parse(name, rest), true
}

// Models lists a provider's models by name.
func Models(provider string) (entries []Entry) {
	for line := range strings.Lines(table) {
		if rest, ok := strings.CutPrefix(line, provider+"\t"); ok && rest[0] != '@' {
			name, rest, _ := strings.Cut(strings.TrimSpace(rest), "\t")
			entries = append(entries, parse(name, rest))
		}
	}
	return entries
}

// Address returns the base URL at which a provider serves an API, or "".
func Address(provider string, api API) string {
	address, _ := row(provider, "@"+string(api))
	return address
}

func row(provider, name string) (rest string, found bool) {
	_, rest, found = strings.Cut(table, "\n"+provider+"\t"+name+"\t")
	rest, _, _ = strings.Cut(rest, "\n")
	return rest, found
}

func parse(name, fields string) Entry {
	window, apis, _ := strings.Cut(fields, "\t")
	e := Entry{Name: name}
	e.Window, _ = strconv.Atoi(window)
	for api := range strings.SplitSeq(apis, ",") {
		e.APIs = append(e.APIs, API(api))
	}
	return e
}
