package peers

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/shoal-cluster/shoal/internal/agent"
)

const clientHeader = "Shoal-Client"

// Origin is where a request came from before managers passed it on.
type Origin struct {
	Client string
	Hops   int // 0 for a request that came straight from its client
}

type originKey struct{}

// OriginOf returns the origin of a request. It believes only other managers.
func OriginOf(r *http.Request) Origin {
	origin, _ := r.Context().Value(originKey{}).(Origin)
	return origin
}

// Address makes r, which is about to be sent, a request for the manager with the given ID.
func Address(r *http.Request, id string, origin Origin) {
	r.URL.Scheme, r.URL.Host = "http", id
	r.Header.Set(agent.PeerHeader, strconv.Itoa(origin.Hops+1))
	r.Header.Set(clientHeader, url.QueryEscape(origin.Client))
}

func withOrigin(r *http.Request) *http.Request {
	hops, _ := strconv.Atoi(r.Header.Get(agent.PeerHeader))
	client, _ := url.QueryUnescape(r.Header.Get(clientHeader))
	r.Header.Del(agent.PeerHeader) // engines have no use for either
	r.Header.Del(clientHeader)
	return r.WithContext(context.WithValue(r.Context(), originKey{}, Origin{Client: client, Hops: max(hops, 1)}))
}
