package rig

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/pkg/jsonmessage"
)

// TryCreate is docker create with the given arguments, whatever comes of it.
// Image and command may be left out together. Any goroutine may use it.
func (c *Client) TryCreate(format string, args ...any) Answer {
	return c.Send(c.CreateRequest(format, args...))
}

// CreateRequest builds the request of TryCreate, for Send.
func (c *Client) CreateRequest(format string, args ...any) *http.Request {
	return c.runRequest("/containers/create", format, args...)
}

// Explain is a dry run of TryCreate.
func (c *Client) Explain(format string, args ...any) Answer {
	c.t.Helper()
	return c.Send(c.runRequest("/shoal/v1/explain", format, args...)).Is(http.StatusOK)
}

func (c *Client) runRequest(path, format string, args ...any) *http.Request {
	query, request, err := parseRun(fmt.Sprintf(format, args...))
	if err != nil {
		panic(fmt.Sprintf("rig: %v", err))
	}
	body, _ := json.Marshal(request) // plain data
	return c.Request("POST %s?%s %s", path, query.Encode(), body)
}

// Create is TryCreate that must succeed. It returns the container's ID.
func (c *Client) Create(format string, args ...any) string {
	c.t.Helper()
	return c.TryCreate(format, args...).Is(http.StatusCreated).Get("Id")
}

// Run is docker run -d.
func (c *Client) Run(format string, args ...any) string {
	c.t.Helper()
	id := c.Create(format, args...)
	Check(c.t, c.Docker.ContainerStart(c.t.Context(), id, container.StartOptions{}))
	return id
}

// RunAttached is docker run in the foreground: the CLI's calls in the CLI's order.
func (c *Client) RunAttached(stdin, format string, args ...any) (stdout, exitCode string) {
	c.t.Helper()
	id := c.Create(format, args...)
	condition := container.WaitConditionNextExit
	if _, request, _ := parseRun(fmt.Sprintf(format, args...)); request.HostConfig.AutoRemove {
		condition = container.WaitConditionRemoved
	}
	stream := c.Hijack(WithUpgrade, "POST /containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1", id)
	wait := c.Open("POST /containers/%s/wait?condition=%s", id, condition)
	Check(c.t, c.Docker.ContainerStart(c.t.Context(), id, container.StartOptions{}))
	stdout = stream.Converse(stdin).Is(http.StatusSwitchingProtocols).Stdout()
	return stdout, wait.Rest().Is(http.StatusOK).Get("StatusCode")
}

// Remove is docker rm -f.
func (c *Client) Remove(ref string) {
	c.t.Helper()
	Check(c.t, c.Docker.ContainerRemove(c.t.Context(), ref, container.RemoveOptions{Force: true}))
}

// Inspect is docker inspect.
func (c *Client) Inspect(ref string) Answer {
	c.t.Helper()
	return c.Call("GET /containers/%s/json", ref).Is(http.StatusOK)
}

// NodeOf returns the name of a container's node.
func (c *Client) NodeOf(ref string) string {
	c.t.Helper()
	return c.Inspect(ref).Get("Node.Name")
}

// List is docker ps -a, with filters written as key=value.
func (c *Client) List(filter ...string) []container.Summary {
	c.t.Helper()
	list, err := c.Docker.ContainerList(c.t.Context(), container.ListOptions{All: true, Filters: Filters(filter...)})
	Check(c.t, err)
	return list
}

// Names is List reduced to the names, newest first, with spaces between them.
func (c *Client) Names(filter ...string) string {
	c.t.Helper()
	var names []string
	for _, entry := range c.List(filter...) {
		names = append(names, strings.TrimPrefix(entry.Names[0], "/"))
	}
	return strings.Join(names, " ")
}

// Filters parses filters written as key=value.
func Filters(filter ...string) filters.Args {
	args := filters.NewArgs()
	for _, f := range filter {
		key, value, _ := strings.Cut(f, "=")
		args.Add(key, value)
	}
	return args
}

// Pull is docker pull, and returns the progress that it would print. Any goroutine may use it.
func (c *Client) Pull(ref string, options image.PullOptions) (progress string, err error) {
	stream, err := c.Docker.ImagePull(c.t.Context(), ref, options)
	if err != nil {
		return "", err
	}
	defer stream.Close()
	var text strings.Builder
	err = jsonmessage.DisplayJSONMessagesStream(stream, &text, 0, false, nil)
	return text.String(), err
}
