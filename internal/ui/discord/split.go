package discord

import "strings"

// Split cuts Markdown into messages. A code block that is cut is closed, and opened again in the next.
func Split(text string) []string { return split(text, MaxContent) }

func split(text string, limit int) (messages []string) {
	for open := ""; text != ""; {
		end := fitting(text, limit)
		message, reopen := balance(open, text[:end])
		if end < len(text) || Length(message) > limit {
			end = cutPoint(text, fitting(text, limit-len(open)-len("\n"+fence)))
			message, reopen = balance(open, text[:end])
		}
		if text, open = text[end:], reopen; message != "" {
			messages = append(messages, message)
		}
	}
	return messages
}

// balance makes a message of part, which begins inside the fence open, if any, and returns the fence that it ends
// inside. As in Discord, and unlike CommonMark, three backticks count wherever they stand.
func balance(open, part string) (text, reopen string) {
	text = open + part
	if rest, closes := strings.CutPrefix(strings.TrimLeft(part, " \n"), fence); closes && open != "" {
		text = rest
	}
	if pieces := strings.Split(text, fence); len(pieces)%2 == 0 {
		block := pieces[len(pieces)-1]
		first, code, ended := strings.Cut(block, "\n")
		if reopen = fence + "\n"; ended && languageOf(first) != "" {
			reopen = fence + languageOf(first) + "\n"
		} else {
			code = block
		}
		if strings.TrimSpace(code) == "" { // the block starts in the next message
			text = text[:len(text)-len(block)-len(fence)]
		} else {
			text = strings.TrimSuffix(text, "\n") + "\n" + fence
		}
	}
	return strings.TrimLeft(strings.TrimRight(text, " \t\r\n"), "\r\n"), reopen
}

// cutPoint picks the end of a paragraph, line or word not far before end, and never the middle of a fence.
func cutPoint(text string, end int) int {
	for _, gap := range []string{"\n\n", "\n", " "} {
		if i := strings.LastIndex(text[:end], gap); i > end/2 {
			return i + len(gap)
		}
	}
	if end < len(text) && text[end] == '`' {
		end -= (end - len(strings.TrimRight(text[:end], "`"))) % len(fence)
	}
	return end
}
