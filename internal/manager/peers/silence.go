package peers

import (
	"context"
	"net/http"
	"time"

	"github.com/shoal-cluster/shoal/internal/manager/access"
)

const (
	pingInterval = 500 * time.Millisecond
	pingTimeout  = 2 * time.Second
)

// AwaitSilence reports whether another manager fails a ping while ctx lasts. One that is paused
// or cut off closes no connection, so nothing else would end a request to it.
func (l *Link) AwaitSilence(ctx context.Context, id string) bool {
	for {
		// However many requests wait for a manager, they share one ping.
		pinged := l.pings.DoChan(id, func() (any, error) { return nil, l.ping(id) })
		select {
		case result := <-pinged:
			if result.Err != nil {
				return true
			}
		case <-ctx.Done():
			return false
		}
	}
}

// ping pauses first, which also lets the last answers of a manager that has stopped be read.
func (l *Link) ping(id string) error {
	select {
	case <-time.After(pingInterval):
	case <-l.streams.open.Done():
	}
	ctx, cancel := context.WithTimeout(l.streams.open, pingTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, "/_ping", nil)
	if err != nil {
		return err
	}
	Address(request, id, access.Caller{})
	response, err := l.RoundTrip(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
