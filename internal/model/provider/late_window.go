package provider

import (
	"context"
	"sync/atomic"

	"ambit/internal/model"
)

// lateWindow stands for a model that LM Studio loads at the first request. Only then does it tell the window, and it
// may cut a longer prompt without a word. So lateWindow refuses such a prompt in its place.
type lateWindow struct {
	model.Client
	server *server
	served string
	window atomic.Int64
}

func (l *lateWindow) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	if err := l.checkFit(ctx, req); err != nil {
		return model.Reply{}, err
	}
	reply, err := l.Client.Stream(ctx, req, on)
	if err != nil {
		return reply, err
	}
	if err := l.checkFit(ctx, req); err != nil { // This request may have been the one that loaded it.
		return model.Reply{}, err
	}
	return reply, nil
}

func (l *lateWindow) checkFit(ctx context.Context, req model.Request) error {
	window := int(l.window.Load())
	if window == 0 {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		window = l.server.listed(ctx, l.served).Window
		l.window.Store(int64(window))
	}
	if window > 0 && model.EstimateTokens(req.Bytes()) > window {
		return &model.OverflowError{Window: window}
	}
	return nil
}
