package discord

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"mime/multipart"
	"slices"
	"strings"
	"unicode"
)

// A Post is a message to send, or all that an edited one is to hold: an edit without components removes them.
// An edit keeps the message's files, and adds its own.
type Post struct {
	Content    string
	Embeds     []Embed
	Components []Component
	Files      []File
	Flags      Flags
	Ping       []ID   // the only users that a mention notifies; roles and everyone never are
	Nonce      string // Send only; "" picks one. See NonceFor.
}

// A File is an upload.
type File struct {
	Name string
	Data []byte
}

// NonceFor turns a key of any length into a nonce. For a few minutes, a second Send with it returns the first message.
func NonceFor(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])[:MaxNonce]
}

type wirePost struct {
	Content     string           `json:"content"`
	Embeds      []Embed          `json:"embeds"`
	Components  []Component      `json:"components"`
	Attachments []wireAttachment `json:"attachments,omitempty"`
	Flags       Flags            `json:"flags,omitempty"`
	Mentions    struct {
		Parse [0]string `json:"parse"`
		Users []ID      `json:"users,omitempty"`
	} `json:"allowed_mentions"`
	Nonce        string `json:"nonce,omitempty"`
	EnforceNonce bool   `json:"enforce_nonce,omitempty"`
}

type wireAttachment struct {
	ID       int    `json:"id"`
	Filename string `json:"filename"`
}

func (p Post) edit() wirePost {
	const maxPings = 100
	w := wirePost{
		Content: p.Content, Flags: p.Flags & NoPreviews,
		Embeds: append([]Embed{}, p.Embeds...), Components: append([]Component{}, p.Components...),
	}
	users := slices.Compact(slices.Sorted(slices.Values(p.Ping)))
	w.Mentions.Users = users[:min(len(users), maxPings)]
	return w
}

func (p Post) fresh() wirePost {
	w := p.edit()
	w.Flags = p.Flags
	for i, f := range p.Files {
		w.Attachments = append(w.Attachments, wireAttachment{i, fileName(f.Name)})
	}
	return w
}

func (p Post) guarded() wirePost {
	w := p.fresh()
	w.Nonce, w.EnforceNonce = p.Nonce, true
	if w.Nonce == "" {
		w.Nonce = rand.Text()[:MaxNonce]
	}
	return w
}

func fileName(name string) string {
	name = strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-_.", r) {
			return r
		}
		return '_'
	}, name)
	if name == "" {
		return "file"
	}
	return name
}

func encode(body any, files []File) (data []byte, contentType string, err error) {
	if body == nil {
		return nil, "", nil
	}
	if data, err = json.Marshal(body); err != nil || len(files) == 0 {
		return data, "application/json", err
	}
	var out bytes.Buffer
	form := multipart.NewWriter(&out)
	_ = form.WriteField("payload_json", string(data)) // a buffer takes every write
	for i, f := range files {
		if len(f.Data) > MaxFileBytes || i == MaxFiles || out.Len()+len(f.Data) > MaxUploadBytes-4096 {
			return nil, "", &Error{
				413,
				TooLarge,
				fileName(f.Name) + " is past the limit of 10 MiB a file, and 10 files or 25 MiB a message",
			}
		}
		part, _ := form.CreateFormFile(fmt.Sprintf("files[%d]", i), fileName(f.Name))
		_, _ = part.Write(f.Data)
	}
	err = form.Close()
	return out.Bytes(), form.FormDataContentType(), err
}
