package session

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"ambit/internal/host/files/textfile"
	"ambit/internal/model"
	"ambit/internal/model/reliable"
	"ambit/internal/session/conversation"
	"ambit/internal/text/printable"
)

// An Upload is a file of any type that a person sends from elsewhere. It is saved where the agent may read it.
type Upload struct {
	ID   string // tells it from others of the same name
	Name string
	Data []byte
}

func (t *turn) addUpload(p *conversation.Prompt, u Upload) {
	name := printable.Line(u.Name)
	told := "The user attached " + name
	if path, err := t.conversation().Keep(u.ID+"-"+u.Name, u.Data); err == nil {
		told += ", saved as " + path
	}
	content, err := io.ReadAll(textfile.NewReader(bytes.NewReader(u.Data)))
	binary := err != nil || textfile.Binary(content)
	if binary {
		told += fmt.Sprintf(". It is not text (%d bytes).", len(u.Data))
	} else {
		told += ":\n" + textfile.Normalize(textfile.String(content))
	}
	if binary && model.ImageType(u.Data) != "" {
		if err := t.canShow(p.Images, u.Data); err != nil {
			told += fmt.Sprintf(" It is an image that you are not shown: %v.", err)
		} else {
			p.Images = append(p.Images, Image{Name: name, Data: u.Data})
		}
	}
	if p.Piped != "" {
		p.Piped += "\n\n"
	}
	p.Piped += told
}

// canShow says why the model cannot have one more image. The prompt then goes on, as tools can use the saved file.
func (t *turn) canShow(earlier []Image, data []byte) error {
	size := len(data)
	for _, image := range earlier {
		size += len(image.Data)
	}
	switch {
	case t.conversation().Model().Blind:
		return errors.New("you take only text")
	case len(data) > model.MaxImage:
		return model.ErrLargeImage
	case len(earlier) >= reliable.MaxImages || size > reliable.MaxImageBytes:
		return errors.New("the message has too many")
	}
	return nil
}
