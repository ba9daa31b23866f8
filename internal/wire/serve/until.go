package serve

import (
	"context"
	"net"
	"net/http"
)

// Until returns a request that is cut off when end ends, unless done has been called: its
// context ends, and its connection closes even if that has been hijacked.
func Until(end context.Context, r *http.Request) (_ *http.Request, done func()) {
	ctx, cancel := context.WithCancel(r.Context())
	spare := context.AfterFunc(end, func() {
		if conn, ok := ctx.Value(connKey{}).(net.Conn); ok {
			_ = conn.Close() // first, or a stream might seem to have come to its end
		}
		cancel()
	})
	return r.WithContext(ctx), func() {
		spare()
		cancel()
	}
}
