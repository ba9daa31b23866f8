package cli

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/wire/listen"
)

// headerTimeout is the API's only timeout: any other would cut streams.
const headerTimeout = 30 * time.Second

// frontend is the sockets on which a manager serves the Docker API.
type frontend []listen.Listener

func openFrontend(ctx context.Context, hosts []string, policy listen.Policy) (frontend, error) {
	var front frontend
	for _, host := range hosts {
		listener, err := policy.Open(ctx, host)
		if err != nil {
			front.close()
			return nil, fmt.Errorf("-H %s: %w", host, err)
		}
		front = append(front, listener)
	}
	return front, nil
}

func (f frontend) close() {
	for _, listener := range f {
		_ = listener.Close()
	}
}

// announce logs where the API is, and returns the sockets.
func (f frontend) announce(log logrus.FieldLogger) (listeners []net.Listener) {
	for _, listener := range f {
		log.Infof("Serving the Docker API on %s://%s", listener.Addr().Network(), listener.Addr())
		if listener.Exposed {
			log.Warnf("Anyone who reaches %s is root on every node (--insecure)", listener.Addr())
		}
		listeners = append(listeners, listener)
	}
	return listeners
}
