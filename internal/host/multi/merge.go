package multi

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/link"
	"ambit/internal/host/toolcall"
	"ambit/internal/text"
)

const quote = "| "

// marked begins each line of s with mark, whatever ends the line before, and ends the last.
func marked(mark, s string) string {
	if s == "" {
		return ""
	}
	var b strings.Builder
	b.WriteString(mark)
	for _, r := range strings.TrimSuffix(strings.ReplaceAll(s, "\r\n", "\n"), "\n") {
		switch r {
		case '\n', '\r', '\v', '\f', '\u0085', '\u2028', '\u2029':
			b.WriteString("\n" + mark)
		case '\x1b', '\b': // They could move a terminal's cursor over the mark.
			b.WriteRune('\ufffd')
		default:
			b.WriteRune(r)
		}
	}
	return b.String() + "\n"
}

func quoted(s string) string { return marked(quote, s) }

// cut keeps both ends of s in about size bytes. If s is quoted, mark is the quote.
func (g *Group) cut(s string, size int, mark string) string {
	if len(s) <= size {
		return s
	}
	secrets, kept := g.opts.Session.Redactor(), max(size-40, 0)
	head, tail := len(text.Head(s, kept/3)), len(s)-len(text.Tail(s, kept-kept/3))
	start := strings.TrimSuffix(secrets.Excerpt(s, 0, head), "\n")
	end := strings.TrimSuffix(secrets.Excerpt(s, tail, len(s)), "\n")
	return strings.TrimPrefix(fmt.Sprintf("%s\n%s(%d bytes left out)\n%s%s\n", start, mark, tail-head, mark, end), "\n")
}

// sections puts each text under its hosts, in about size bytes. What short texts leave of their share goes to the rest.
func (g *Group) sections(lots []lot[string], size int) string {
	texts, order := make([]string, len(lots)), make([]int, len(lots))
	for i, l := range lots {
		texts[i], order[i] = quoted(l.value), i
		size -= len(l.names()) + len("[]\n")
	}
	slices.SortFunc(order, func(i, j int) int { return len(texts[i]) - len(texts[j]) })
	for done, i := range order {
		texts[i] = g.cut(texts[i], max(size, 0)/(len(order)-done), quote)
		size -= len(texts[i])
	}
	var b strings.Builder
	for i, l := range lots {
		b.WriteString("[" + l.names() + "]\n" + texts[i])
	}
	return b.String()
}

// said is a result's own output, and why it failed.
func said(r link.Result) string {
	output := strings.TrimRight(transcript.Call{Output: r.Output, Display: r.Display}.OwnOutput(), "\n")
	switch f := r.Failure; {
	case f != nil && r.Display.Refused:
		output += "\n" + f.Message
	case f != nil:
		output += "\n" + strings.TrimSpace("Error: "+f.Message+"\n"+f.Hint)
	}
	return cmp.Or(strings.TrimPrefix(output, "\n"), "(no output)")
}

// merge makes one result of the hosts'.
func (g *Group) merge(results []link.Result) toolcall.Result {
	size := g.opts.Session.ResultSize()
	// A host has cut its own output to size, but its notes and the quotes come on top.
	roomy := size + size/4 + 2000
	if len(g.members) == 1 {
		result := results[0].Result
		result.Output = g.cut(result.Output, roomy, "")
		return result
	}
	var merged toolcall.Result
	var outputs, advice, changes, stopped []lot[string]
	for _, r := range results {
		outputs = addTo(outputs, said(r), r.Host)
		if r.Advice != "" {
			advice = addTo(advice, r.Advice, r.Host)
		}
		if r.Display.Changes != "" {
			changes = addTo(changes, r.Display.Changes, r.Host)
		}
		if len(r.Display.Stopped) > 0 {
			stopped = addTo(stopped, strings.Join(r.Display.Stopped, "\n"), r.Host)
		}
	}
	merged.Display, merged.Advice = mergeDisplays(results), g.sections(advice, size/8)
	notes := g.stamped(changes, size/8)
	merged.Display.Changes, merged.Display.Stopped = strings.Join(notes, "\n"), g.stamped(stopped, size/8)
	if len(stopped) > 0 {
		notes = slices.Concat(notes, []string{"ambit stopped part of this:"}, merged.Display.Stopped)
	}
	if len(results) == 1 {
		merged.Images = results[0].Images
	} else if slices.ContainsFunc(results, func(r link.Result) bool { return len(r.Images) > 0 }) {
		merged.Advice += "To see an image, read it on one host."
	}
	after := strings.Join(notes, "\n")
	if len(outputs) == 1 {
		size = roomy
	}
	merged.Output = g.sections(outputs, size-len(after)) + after
	return withFailure(merged, results)
}

// stamped begins each line of each text with its hosts.
func (g *Group) stamped(lots []lot[string], size int) (texts []string) {
	for _, l := range lots {
		short := g.cut(l.value, max(size/len(lots), 120), "")
		texts = append(texts, strings.TrimSuffix(marked(link.Stamp(Few(l.hosts)), short), "\n"))
	}
	return texts
}

func mergeDisplays(results []link.Result) (d transcript.Display) {
	var summaries, diffs []lot[string]
	for _, r := range results {
		d.CutShort = d.CutShort || r.Display.CutShort
		summaries, diffs = addTo(summaries, r.Display.Summary, r.Host), addTo(diffs, r.Display.Diff, r.Host)
		if d.Exit == nil || *d.Exit == 0 {
			d.Exit = cmp.Or(r.Display.Exit, d.Exit)
		}
	}
	if len(summaries) == 1 {
		d.Summary = summaries[0].value
	}
	if len(diffs) == 1 {
		d.Diff = diffs[0].value
		return d
	}
	for _, l := range diffs {
		d.Diff += labelled(Few(l.hosts), l.value)
	}
	return d
}

// labelled puts hosts before the name of each file in a diff.
func labelled(hosts, diff string) string {
	if diff == "" {
		return ""
	}
	lines := strings.Split(strings.TrimSuffix(diff, "\n"), "\n")
	if !strings.HasPrefix(lines[0], "--- ") { // It must not go on with another host's file.
		lines = append([]string{"--- ?", "+++ ?"}, lines...)
	}
	for i, line := range lines[:len(lines)-1] {
		if !strings.HasPrefix(line, "--- ") || !strings.HasPrefix(lines[i+1], "+++ ") {
			continue
		}
		for at := i; at <= i+1; at++ {
			if name := lines[at][4:]; name != "/dev/null" {
				lines[at] = lines[at][:4] + hosts + ":" + name
			}
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

// withFailure makes merged a failure if any host's result is one.
func withFailure(merged toolcall.Result, results []link.Result) toolcall.Result {
	var names []string
	refused, notStarted := true, true
	for _, r := range results {
		if r.Failure != nil {
			names = append(names, r.Host)
		}
		refused = refused && r.Failure != nil && r.Display.Refused
		notStarted = notStarted && r.Failure != nil && r.Failure.NotStarted
	}
	switch {
	case refused:
		merged.Failure = &toolcall.Failure{Message: strings.TrimSpace(merged.Output)}
		merged.Output, merged.Display.Refused = "", true
	case len(names) > 0:
		merged.Output = strings.TrimSuffix(merged.Output, "\n")
		merged.Failure = &toolcall.Failure{Message: "it failed on " + strings.Join(names, ", "), NotStarted: notStarted}
		if len(names) < len(results) {
			merged.Failure.Message += ". It ran on the others, so do not repeat it there."
		}
	}
	return merged
}
