package chaos

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/containerd/errdefs/pkg/errhttp"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/jsonmessage"
)

// Jobs are containers that seldom run, and share volumes. So they can move, and their creates often need a move.
const (
	jobClientCount = 6
	jobPrefix      = "job-"
	jobCount       = 10
	jobMemory      = 16 << 20
	volumeCount    = 16
)

func isJob(c Container) bool { return strings.HasPrefix(c.Name, jobPrefix) }

func isAny(Container) bool { return true }

// workWithJobs is like work. It also copies files into containers of any kind, and asks for their moves.
func (u user) workWithJobs(ctx, stop context.Context) {
	u.repeat(stop, []Verb{Create, Create, Create, Copy, Copy, Copy, Move, Move, Start, Remove, Remove}, func(verb Verb) {
		suits := isJob
		if (verb == Copy || verb == Move) && u.random.IntN(3) == 0 {
			suits = isAny
		}
		switch c, ok := u.choose(ctx, suits); {
		case verb == Create:
			volumes := slices.Compact([]string{u.anyVolume(), u.anyVolume()})
			u.create(ctx, fmt.Sprint(jobPrefix, u.random.IntN(jobCount)), plain, jobMemory, volumes...)
		case !ok:
		case verb == Copy:
			u.copyNote(ctx, c)
		case verb == Move && u.random.IntN(3) == 0:
			u.move(ctx, "volumes", u.anyVolume())
		case verb == Move:
			u.move(ctx, "containers", asListed(c).Name)
		case verb == Start:
			u.change(ctx, Start, asListed(c))
			u.change(ctx, Stop, asListed(c))
		default:
			u.change(ctx, verb, asListed(c))
		}
	})
}

func (u user) anyVolume() string { return fmt.Sprintf("v%02d", u.random.IntN(volumeCount)) }

// move asks for one of the containers or the volumes to be taken to any node.
func (u user) move(ctx context.Context, kinds, name string) {
	op := Op{Verb: Move, Name: name, NewName: pick(u.random, u.nodes).Name}
	u.call(ctx, op, func(ctx context.Context, m *manager) (string, error) {
		path := fmt.Sprintf("/shoal/v1/%s/%s/move?node=%s", kinds, name, op.NewName)
		return "", m.ask(ctx, http.MethodPost, path, func(progress io.Reader) error {
			return jsonmessage.DisplayJSONMessagesStream(progress, io.Discard, 0, false, nil)
		})
	})
}

// ask calls one of Shoal's own routes.
func (m *manager) ask(ctx context.Context, method, path string, read func(answer io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+client.DummyHost+path, nil)
	if err != nil {
		return err
	}
	response, err := m.api.HTTPClient().Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		refusal, _ := io.ReadAll(response.Body) // The status says enough.
		return fmt.Errorf("%w: %s", errhttp.ToNative(response.StatusCode), strings.TrimSpace(string(refusal)))
	}
	return read(response.Body)
}
