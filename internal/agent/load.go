package agent

import (
	"context"
	"encoding/json"
	"net/http"
)

// Load asks the agent of the node with the given ID, at addr, how busy its host is.
func (c *Client) Load(ctx context.Context, id, addr string) (Load, error) {
	var r Load
	if err := c.ask(ctx, id, addr, http.MethodGet, loadPath, nil, &r); err != nil {
		return r, explain(addr, err)
	}
	return Load{CPU: min(max(r.CPU, 0), 1), Memory: min(max(r.Memory, 0), 1)}, nil
}

func (s *Server) reportLoad(w http.ResponseWriter, r *http.Request) {
	if s.config.Engine == nil || !s.config.Engine.IsOnThisHost() {
		http.Error(w, "the engine is on another host", http.StatusNotImplemented)
		return
	}
	reading, err := s.meter.Read(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotImplemented)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reading)
}
