package discord

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// ErrTooLarge says that an attachment is past the caller's limit.
var ErrTooLarge = errors.New("the attachment is too large")

var errElsewhere = errors.New("the attachment is not stored at Discord")

// Download fetches an attachment of at most limit bytes, from Discord's CDN or the API's host only, and
// without the token.
func (c *Client) Download(ctx context.Context, a Attachment, limit int64) ([]byte, error) {
	tooLarge := fmt.Errorf("%w: the limit is %d KiB", ErrTooLarge, limit>>10)
	if a.Size > limit {
		return nil, tooLarge
	}
	ctx, cancel := context.WithTimeout(ctx, uploadTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, a.URL, nil)
	if err != nil || !c.serves(req.URL) {
		return nil, errElsewhere
	}
	req.Header.Set("User-Agent", userAgent())
	response, err := c.http.Do(req)
	if err != nil {
		return nil, c.unreachable(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, &Error{Status: response.StatusCode}
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
	switch {
	case err != nil:
		return nil, c.unreachable(err)
	case int64(len(data)) > limit:
		return nil, tooLarge
	}
	return data, nil
}

func (c *Client) serves(u *url.URL) bool {
	if u.Scheme == "https" && (u.Host == "cdn.discordapp.com" || u.Host == "media.discordapp.net") {
		return true
	}
	api, err := url.Parse(c.api)
	return err == nil && u.Scheme == api.Scheme && u.Host == api.Host
}
