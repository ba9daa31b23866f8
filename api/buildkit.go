package api

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/builds/buildkit"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

const switchToHTTP2 = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n"

// serveBuildKit turns the connection into one to the builder's BuildKit.
func (h buildHandlers) serveBuildKit(w http.ResponseWriter, r *request, builder *view.Engine, path string) error {
	ctx, cancel := builder.WhileHealthy(r.Context())
	defer cancel()
	call := r.call(path)
	call.Header.Set("Connection", "Upgrade")
	call.Header.Set("Upgrade", r.Header.Get("Upgrade")) // The engine refuses any protocol but h2c.
	answer, err := builder.Hijack(ctx, call)
	if err != nil {
		return err
	}
	defer answer.Close()
	if answer.StatusCode != http.StatusSwitchingProtocols {
		relay(w, answer.Response)
		return nil
	}

	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	_, _ = io.WriteString(client, switchToHTTP2) // If the client has gone, the proxy will notice.
	grpc := buildkit.Proxy{
		Node: builder.Name(),
		Begin: func(ctx context.Context, args, tags []string) (buildkit.Write, error) {
			return h.beginBuild(ctx, builder, args, tags)
		},
		Lacking: func() images.Lacking { return h.cluster.Images.BaseImages.LackingOn(builder) },
		Bring:   func(ctx context.Context, refs []string) bool { return h.copyImagesTo(ctx, builder, refs) },
	}
	grpc.Serve(ctx, resume(client, buffered.Reader), resume(answer.Conn, answer.Reader))
	return nil
}

// beginBuild prepares the builder for one BuildKit build, which will write the given tags.
func (h buildHandlers) beginBuild(
	ctx context.Context, builder *view.Engine, args, tags []string,
) (buildkit.Write, error) {
	var directives spec.Directives
	for _, arg := range args {
		directives.Take(arg)
	}
	if err := h.checkBuilder(builder, directives); err != nil {
		return nil, err
	}
	// The builder is updated before the write begins. A tag that is being written is no longer
	// updated, and a build may start from the very tag that it replaces.
	if err := h.cluster.Images.BaseImages.Prepare(ctx, builder); err != nil {
		return nil, err
	}
	h.copyImagesTo(ctx, builder, tags)
	return h.cluster.Images.Writer.BeginBuild(builder, tags...)
}

// checkBuilder refuses directives that ask for another node. BuildKit cannot follow them,
// because the client opens its session on the builder before it sends them.
func (h buildHandlers) checkBuilder(builder *view.Engine, directives spec.Directives) error {
	allowed, err := h.cluster.Placer.Select(directives)
	if errdefs.IsInvalidArgument(err) {
		return err
	}
	if !slices.Contains(allowed, builder) {
		return fault.Unavailable("BuildKit runs all of this client's builds on node %s, which does not meet %s: "+
			"set DOCKER_BUILDKIT=0 to let build arguments choose the node",
			builder.Name(), strings.Join(directives.Expressions(), ", "))
	}
	return nil
}

// resume returns a connection that first yields the bytes that ahead has buffered from conn.
func resume(conn net.Conn, ahead *bufio.Reader) net.Conn {
	return &resumedConn{conn, io.MultiReader(io.LimitReader(ahead, int64(ahead.Buffered())), conn)}
}

type resumedConn struct {
	net.Conn
	input io.Reader
}

func (c *resumedConn) Read(p []byte) (int, error) { return c.input.Read(p) }
