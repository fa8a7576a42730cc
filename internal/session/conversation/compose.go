package conversation

import (
	"cmp"
	"context"
	"fmt"

	"ambit/internal/agent/transcript"
	"ambit/internal/host"
	"ambit/internal/model"
	"ambit/internal/model/reliable"
	"ambit/internal/text/hint"
)

// A Prompt is what a person sends.
type Prompt struct {
	Text  string
	Words []string // a custom command's arguments, if they are already split
	Files []string // to attach
	// Mentions are attached where that is allowed. A refusal is a notice, and the prompt goes on.
	Mentions []string
	Images   []Image
	Piped    string // what came on standard input
	Author   string
	// StillValid, if set, is called before a queued prompt joins the conversation. If it reports false, the prompt is
	// dropped.
	StillValid func() bool
	// PartID, if set, is the id of the first part, by which the Prompted event can be known.
	PartID string
}

// An Image is a picture that a person sends with a prompt, and that is no file of this host.
type Image struct {
	Name string
	Data []byte // PNG, JPEG, GIF or WebP, of at most model.MaxImage bytes
}

// A composer turns a Prompt into the parts of a message.
type composer struct {
	host   *host.Session
	agents *agents
	notice func(text string)
}

func (c composer) parts(ctx context.Context, p Prompt) ([]transcript.Part, error) {
	var parts []transcript.Part
	if p.Text != "" {
		parts = append(parts, textPart(p.Text, false))
	}
	if p.Piped != "" {
		parts = append(parts, textPart(c.fit(p.Piped), p.Text != ""))
	}
	for _, name := range p.Files {
		part, err := c.attach(ctx, c.agents.role(), name, p.Author)
		if err != nil {
			return nil, hint.Usage(fmt.Errorf("cannot attach %s: %w", name, err))
		}
		parts = append(parts, part)
	}
	for _, name := range p.Mentions {
		part, err := c.attach(ctx, c.agents.role(), name, p.Author)
		if err != nil {
			part = c.notAttached(name, err)
		}
		parts = append(parts, part)
	}
	for _, image := range p.Images {
		part, err := c.imagePart(image)
		if err != nil {
			return nil, hint.Usage(fmt.Errorf("cannot attach %s: %w", cmp.Or(image.Name, "the image"), err))
		}
		parts = append(parts, part)
	}
	return parts, checkImages(parts)
}

func textPart(text string, synthetic bool) transcript.Part {
	return transcript.Part{ID: transcript.NewID("prt"), Kind: transcript.Text, Text: text, Synthetic: synthetic}
}

// fit keeps piped input whole if it takes at most about half the window. Of a
// longer one the model gets both ends, a digest, and a file with all of it to search.
func (c composer) fit(input string) string {
	room := 256 << 10
	if window := c.agents.Model().Window; window > 0 {
		room = window * 3 / 2
	}
	if len(input) <= room {
		return input
	}
	text, file := c.host.Cut(input, room)
	gets := "The model gets its start, its end and a digest, and can search all of it in " + file + "."
	if c.agents.hosts != nil {
		gets = "The model gets only its start, its end and a digest, as its tools do not work on this machine."
	}
	c.notice(fmt.Sprintf("The input (%d KB) is too long for the model's window. %s", len(input)>>10, gets))
	return text
}

// attach reads a file as r, through the gate.
func (c composer) attach(ctx context.Context, r *role, name, author string) (transcript.Part, error) {
	result, err := r.place().Attach(ctx, author, name)
	if err != nil {
		return transcript.Part{}, err
	}
	return c.attachment(name, result.Output, result.Images)
}

// notAttached tells the person, and returns what the model gets in the file's place.
func (c composer) notAttached(name string, err error) transcript.Part {
	c.notice(fmt.Sprintf("%s is not attached: %v", name, err))
	return textPart(fmt.Sprintf("%s could not be attached: %v", name, err), true)
}

func (c composer) imagePart(i Image) (transcript.Part, error) {
	image, err := model.NewImage(i.Data)
	if err != nil {
		return transcript.Part{}, err
	}
	return c.attachment(cmp.Or(i.Name, "an image"), "(An image: "+image.Type+".)", []model.Image{image})
}

// attachment is the part for what a person attached.
func (c composer) attachment(name, text string, images []model.Image) (transcript.Part, error) {
	part := textPart("The user attached "+name+":\n"+text, true)
	switch m := c.agents.Model(); {
	case len(images) == 0:
	case m.Blind:
		return transcript.Part{}, reliable.CannotSee(reliable.ErrTextOnly)
	case m.OffHost:
		c.notice(fmt.Sprintf("Images are not redacted: %s goes to %s as it is.", name, m.Endpoint))
	}
	part.Images = images
	return part, nil
}

// checkImages refuses a prompt whose images would not all reach the model.
func checkImages(parts []transcript.Part) error {
	count, size := 0, 0
	for _, part := range parts {
		for _, image := range part.Images {
			count, size = count+1, size+len(image.Data)
		}
	}
	if count <= reliable.MaxImages && size <= reliable.MaxImageBytes {
		return nil
	}
	err := fmt.Errorf("a prompt takes at most %d images, of %d MiB together",
		reliable.MaxImages, reliable.MaxImageBytes>>20)
	return hint.Usage(hint.With(err, "Attach fewer."))
}
