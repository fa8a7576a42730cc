package model

import (
	"encoding/base64"
	"errors"
	"net/http"
)

// MaxImage is the most bytes in one image: 5 MiB in base64, the lowest of the hosted services' limits.
const MaxImage = 15 << 18

// ImageTokens is about what a screenshot takes of the window.
const ImageTokens = 1600

// Why bytes are not taken as an image.
var (
	ErrNotImage   = errors.New("it is not a PNG, JPEG, GIF or WebP image")
	ErrLargeImage = errors.New("the image is past the limit of 3.75 MiB. Crop it or scale it down")
)

// An Image is a picture for the model.
type Image struct {
	Type string `json:"type"`
	Data []byte `json:"data"`
	// Required says that a person has just attached it, so an answer without it would be wrong.
	Required bool `json:"-"`
}

// ImageType returns the media type of an image that begins with head, or "".
func ImageType(head []byte) string {
	switch kind := http.DetectContentType(head); kind {
	case "image/png", "image/jpeg", "image/gif", "image/webp":
		return kind
	}
	return ""
}

// NewImage detects the type from the bytes. It trusts neither a file name nor a declared type.
func NewImage(data []byte) (Image, error) {
	kind := ImageType(data)
	switch {
	case kind == "":
		return Image{}, ErrNotImage
	case len(data) > MaxImage:
		return Image{}, ErrLargeImage
	}
	return Image{Type: kind, Data: data}, nil
}

// URL returns the image as a data: URL.
func (i Image) URL() string {
	return "data:" + i.Type + ";base64," + base64.StdEncoding.EncodeToString(i.Data)
}
