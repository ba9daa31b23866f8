package serve

import (
	"encoding/json"
	"net/http"
)

// Refusal answers with an error in an engine's form, for those who guard the API from outside it.
func Refusal(status int, message string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Connection", "close")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(map[string]string{"message": message}) // a client that has gone cannot be told
	})
}
