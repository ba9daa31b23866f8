package cli

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/internal/observe/ui"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

type uiCommand struct {
	client
	port uint16
}

func newUICommand(con *console) *cobra.Command {
	c := &uiCommand{client: client{console: con}}
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Show the cluster live in a browser",
		Long: `Serve a read-only page that shows the cluster live, on this machine's loopback,
until Ctrl-C. It reaches the manager as docker would, so a read-only context will do.

The link that it prints opens one browser, once. It then prints another.`,
		Example: `  shoal ui
  DOCKER_CONTEXT=prod shoal ui --port 8800`,
		Args: cobra.NoArgs,
		RunE: c.connected(c.run),
	}
	cmd.Flags().Uint16Var(&c.port, "port", 0, "`port` on 127.0.0.1 (default: any that is free)")
	return withFlags(cmd, c.register)
}

func (c *uiCommand) run(ctx context.Context, _ []string) error {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(c.port)})
	if err != nil {
		return fmt.Errorf("--port: %w", err)
	}
	prefix := "See the cluster live (the link works once): "
	page := ui.New(c.manager, func(ticket string) {
		_ = c.println(prefix + "http://" + listener.Addr().String() + "/#" + ticket) // nowhere else to show it
		prefix = "For another browser: "
	})
	return serve.HTTP(ctx, &http.Server{Handler: page, ReadHeaderTimeout: 30 * time.Second}, 0, c.log, listener)
}
