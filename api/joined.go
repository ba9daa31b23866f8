package api

import "net/http"

// whenJoined keeps a manager that has no store yet from answering for the cluster.
func (s *server) whenJoined(handle handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := s.cluster.CheckJoined(); err != nil {
			return err
		}
		return handle(w, r)
	}
}
