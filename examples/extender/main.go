// Extender is an example of a scheduler extender, in Kubernetes' format. It keeps a node
// that has the label team for the containers of that team, and prefers such a node to
// a shared one.
//
// Run it with go run ./examples/extender, and give the manager this --scheduler-config:
//
//	extenders:
//	  - urlPrefix: http://127.0.0.1:8888
//	    filterVerb: filter
//	    prioritizeVerb: prioritize
//	    weight: 1
package main

import (
	"encoding/json"
	"flag"
	"log"
	"net/http"
	"time"
)

const (
	teamLabel = "team"
	topScore  = 10
	maxBody   = 64 << 20
)

// An object is a Pod or a Node. Only the fields that are used here are declared.
type object struct {
	Metadata struct {
		Name   string            `json:"name"`
		Labels map[string]string `json:"labels"`
	} `json:"metadata"`
}

func (o object) team() string { return o.Metadata.Labels[teamLabel] }

type nodeList struct {
	Items []object `json:"items"`
}

type arguments struct {
	Pod   object
	Nodes *nodeList
}

type filterResult struct {
	Nodes       nodeList
	FailedNodes map[string]string // reasons, by the name of the node
}

type hostPriority struct {
	Host  string
	Score int
}

func filter(args arguments) filterResult {
	result := filterResult{FailedNodes: map[string]string{}}
	for _, n := range args.Nodes.Items {
		if n.team() == "" || n.team() == args.Pod.team() {
			result.Nodes.Items = append(result.Nodes.Items, n)
		} else {
			result.FailedNodes[n.Metadata.Name] = "kept for team " + n.team()
		}
	}
	return result
}

// prioritize leaves out the nodes that score 0.
func prioritize(args arguments) []hostPriority {
	scores := []hostPriority{}
	for _, n := range args.Nodes.Items {
		if n.team() != "" && n.team() == args.Pod.team() {
			scores = append(scores, hostPriority{Host: n.Metadata.Name, Score: topScore})
		}
	}
	return scores
}

func serve[T any](verb func(arguments) T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var args arguments
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&args); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		if args.Nodes == nil {
			http.Error(w, "this extender needs the nodes' labels: turn nodeCacheCapable off", http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(verb(args)); err != nil {
			log.Printf("answer %s: %v", r.URL.Path, err)
		}
	}
}

func handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /filter", serve(filter))
	mux.Handle("POST /prioritize", serve(prioritize))
	return mux
}

func main() {
	address := flag.String("listen", "127.0.0.1:8888", "`address` to listen on")
	flag.Parse()
	server := http.Server{Addr: *address, Handler: handler(), ReadTimeout: 10 * time.Second}
	log.Printf("listening on %s", *address)
	log.Fatal(server.ListenAndServe())
}
