package api

import (
	"net/http"

	"github.com/docker/docker/pkg/jsonmessage"
	"github.com/gorilla/mux"

	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

func (s *server) moveVolume(w http.ResponseWriter, r *http.Request) error {
	node := query(r, "node")
	if node == "" {
		return fault.Invalid("the parameter node must name the node to move the volume to")
	}
	return streamProgress(w, func(send images.Progress) error {
		return s.cluster.Volumes().Move(r.Context(), mux.Vars(r)["name"], node, func(message jsonmessage.JSONMessage) {
			_ = send(rawjson.Encode(message)) // a client that has gone ends the context
		})
	})
}
