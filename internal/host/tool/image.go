package tool

import (
	"fmt"
	"io"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/files/safefile"
	"ambit/internal/host/files/textfile"
	"ambit/internal/model"
)

// isImage looks at a file's first bytes. Text that begins like an image ("GIF89a is...") is text.
func isImage(f *safefile.File) bool {
	if f.Size() == 0 { // the kernel's files, some of which a read consumes
		return false
	}
	head := make([]byte, min(f.Size(), textfile.SniffSize))
	n, _ := f.ReadAt(head, 0) // reading it as text reports any fault
	return model.ImageType(head[:n]) != "" && textfile.Binary(head[:n])
}

func readImage(f *safefile.File) (Result, error) {
	data, err := io.ReadAll(io.LimitReader(f, model.MaxImage+1))
	if err != nil {
		return Result{}, err
	}
	image, err := model.NewImage(data)
	if err != nil {
		return Result{}, err
	}
	summary := fmt.Sprintf("%s, %s", image.Type, byteSize(int64(len(data))))
	return Result{
		Output:  "(An image: " + summary + ".)",
		Images:  []model.Image{image},
		Display: transcript.Display{Summary: summary},
	}, nil
}
