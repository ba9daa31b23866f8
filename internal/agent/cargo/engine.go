package cargo

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"
)

const maxRefusal = 4 << 10

// engine makes calls at the engine's own API version. Every version has the few fields that are read here.
type engine struct{ transport http.RoundTripper }

// refusal is an engine's answer with an error status.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

func hasStatus(err error, status int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.status == status
}

// send returns the engine's answer, whatever its status.
func (e engine) send(ctx context.Context, method, route string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://engine"+route, body)
	if err != nil {
		return nil, err
	}
	response, err := e.transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("call the engine: %w", err)
	}
	return response, nil
}

// call is send, with an error status turned into a refusal.
func (e engine) call(ctx context.Context, method, route string, body io.Reader) (*http.Response, error) {
	response, err := e.send(ctx, method, route, body)
	if err != nil || response.StatusCode == http.StatusOK {
		return response, err
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusal)) // The status alone will do.
	var answer struct{ Message string }
	_ = json.Unmarshal(text, &answer)
	return nil, &refusal{response.StatusCode, cmp.Or(answer.Message, string(bytes.TrimSpace(text)), response.Status)}
}

func (e engine) open(ctx context.Context, route string) (io.ReadCloser, error) {
	response, err := e.call(ctx, http.MethodGet, route, nil)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

func get[T any](ctx context.Context, e engine, route string) (answer T, err error) {
	body, err := e.open(ctx, route)
	if err != nil {
		return answer, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&answer); err != nil {
		return answer, fmt.Errorf("read the engine's answer to %s: %w", route, err)
	}
	return answer, nil
}

func containerRoute(id, rest string) string { return "/containers/" + url.PathEscape(id) + "/" + rest }

type engineInfo struct {
	DockerRootDir   string
	SecurityOptions []string
}

func (e engine) info(ctx context.Context) (engineInfo, error) {
	return get[engineInfo](ctx, e, "/info")
}

// remap returns the IDs that a container's root has on the host, as UID.GID. With userns-remap, an engine names its
// root folder after them.
func (i engineInfo) remap() string {
	if slices.Contains(i.SecurityOptions, "name=userns") {
		return path.Base(i.DockerRootDir)
	}
	return "0.0"
}

type container struct {
	ID    string
	State struct {
		Running   bool
		StartedAt time.Time
	}
	Config struct {
		Tty        bool
		WorkingDir string
	}
	HostConfig struct {
		ReadonlyRootfs bool
		LogConfig      struct{ Type string }
	}
	Mounts []struct{ Type, Destination string }
	SizeRw int64
}

func (c *container) hasRun() bool { return c.State.Running || !c.State.StartedAt.IsZero() }

func (e engine) inspect(ctx context.Context, id string) (*container, error) {
	c, err := get[container](ctx, e, containerRoute(id, "json"))
	return &c, err
}

type pathStat struct {
	Mode fs.FileMode
	// LinkTarget is absolute, and has no link left in it.
	LinkTarget string
}

// stat describes a path in a container, without following a link at its end.
func (e engine) stat(ctx context.Context, id, name string) (stat pathStat, err error) {
	route := containerRoute(id, "archive?path="+url.QueryEscape(name))
	response, err := e.call(ctx, http.MethodHead, route, nil)
	if hasStatus(err, http.StatusInternalServerError) { // Only an answer with a body says why.
		response, err = e.call(ctx, http.MethodGet, route, nil)
	}
	if hasStatus(err, http.StatusInternalServerError) && strings.Contains(err.Error(), "path escapes from parent") {
		return stat, fmt.Errorf("its engine cannot copy the files of a container that has a mount behind an absolute "+
			"link, such as /var/run: choose a node with another release of Docker (%w)", err)
	}
	if err != nil {
		return stat, fmt.Errorf("look at %s: %w", name, err)
	}
	defer response.Body.Close()
	text, err := base64.StdEncoding.DecodeString(response.Header.Get("X-Docker-Container-Path-Stat"))
	if err == nil {
		err = json.Unmarshal(text, &stat)
	}
	return stat, err
}

// unpack has the engine unpack an archive at a container's root.
func (e engine) unpack(ctx context.Context, id string, archive io.Reader) error {
	response, err := e.call(ctx, http.MethodPut, containerRoute(id, "archive?path=/"), archive)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
