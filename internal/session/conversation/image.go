package conversation

import (
	"cmp"
	"fmt"

	"ambit/internal/agent/transcript"
	"ambit/internal/model"
	"ambit/internal/model/steady"
	"ambit/internal/text/hint"
)

// An Image is a picture that a person sends with a prompt, and that is no file of this host.
type Image struct {
	Name string
	Data []byte // PNG, JPEG, GIF or WebP, of at most model.MaxImage bytes
}

func (s *Session) imagePart(i Image) (transcript.Part, error) {
	image, err := model.NewImage(i.Data)
	if err != nil {
		return transcript.Part{}, err
	}
	return s.attachment(cmp.Or(i.Name, "an image"), "(An image: "+image.Type+".)", []model.Image{image})
}

// attachment is the part for what a person attached.
func (s *Session) attachment(name, text string, images []model.Image) (transcript.Part, error) {
	part := textPart("The user attached "+name+":\n"+text, true)
	switch m := s.Model(); {
	case len(images) == 0:
	case m.Blind:
		return transcript.Part{}, steady.CannotSee(steady.ErrBlind)
	case m.OffHost:
		s.notice(fmt.Sprintf("Images are not redacted: %s goes to %s as it is.", name, m.Endpoint))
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
	if count <= steady.MaxImages && size <= steady.MaxImageBytes {
		return nil
	}
	return &hint.UsageError{Err: hint.With(fmt.Errorf("a prompt takes at most %d images, of %d MiB together", steady.MaxImages, steady.MaxImageBytes>>20), "Attach fewer.")}
}
