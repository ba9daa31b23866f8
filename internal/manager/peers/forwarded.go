package peers

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// These headers carry a request's caller from one manager to the next, along with
// agent.PeerHeader, which counts the hops.
const (
	clientHeader  = "Shoal-Client"
	machineHeader = "Shoal-Client-Machine"
	originHeader  = "Shoal-Client-Origin"
)

// Address makes r, which is about to be sent, a request for the manager with the given ID on
// behalf of caller. A manager's own requests have the zero caller.
func Address(r *http.Request, id string, caller access.Caller) {
	r.URL.Scheme, r.URL.Host = "http", id
	r.Header.Set(agent.PeerHeader, strconv.Itoa(caller.Hops+1))
	r.Header.Set(clientHeader, url.QueryEscape(caller.Name))
	r.Header.Set(machineHeader, caller.Machine)
	r.Header.Set(originHeader, url.QueryEscape(rawjson.Encode(caller.Origin)))
}

// takeCaller reads what Address wrote, and removes it so that no engine gets it.
// Only another manager's request may be believed in this way.
func takeCaller(header http.Header) access.Caller {
	take := func(name string) string {
		defer header.Del(name)
		return header.Get(name)
	}
	hops, _ := strconv.Atoi(take(agent.PeerHeader))
	name, _ := url.QueryUnescape(take(clientHeader))
	caller := access.Caller{
		Name: name, Role: access.Admin, Listener: access.PeerPort, Machine: take(machineHeader), Hops: max(hops, 1),
	}
	if origin, _ := url.QueryUnescape(take(originHeader)); origin != "" {
		if json.Unmarshal([]byte(origin), &caller.Origin) != nil {
			caller.Role = 0 // It may be confined in a way that this manager cannot read.
		}
	}
	return caller
}
