package present

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
)

// predefinedIDs has the IDs by which clients know the networks that every engine has. No engine's own would do: it
// goes with its node, and that of bridge changes whenever the engine restarts.
var predefinedIDs = func() map[string]string {
	ids := map[string]string{}
	for _, name := range []string{"bridge", "host", "none"} {
		ids[name] = fmt.Sprintf("%x", sha256.Sum256([]byte("shoal network "+name)))
	}
	return ids
}()

// PredefinedID returns the ID by which clients know a network that every engine has, or "" for any other name.
func PredefinedID(network string) string { return predefinedIDs[network] }

// withListedNetworkIDs gives a container's endpoints on predefined networks the IDs that clients know. It goes by
// their names, since a stopped container may have an ID that its engine has forgotten.
func withListedNetworkIDs(description gjson.Result) gjson.Result {
	for name, endpoint := range description.Get("NetworkSettings.Networks").ForEach {
		if id, public := endpoint.Get("NetworkID").Str, predefinedIDs[name.Str]; public != "" && engine.IsID(id) {
			description.Raw = strings.ReplaceAll(description.Raw, id, public)
		}
	}
	return description
}

// aliasLife is how long an alias outlasts its object, whose last events may be read after its removal.
const aliasLife = time.Minute

// IDs maps the IDs that one engine has for containers and networks to those by which clients know them, where the two
// differ. It is safe for concurrent use, and its zero value is empty.
type IDs struct {
	mu     sync.RWMutex
	public map[string]alias // by the engine's ID
}

type alias struct {
	id string
	// removed is set while the alias outlasts its object.
	removed bool
}

// Set records the ID by which clients know what the engine calls local.
func (x *IDs) Set(local, public string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if local == public {
		delete(x.public, local)
		return
	}
	if x.public == nil {
		x.public = map[string]alias{}
	}
	x.public[strings.Clone(local)] = alias{id: public}
}

// Forget says that the engine has removed an object. A later Set takes that back.
func (x *IDs) Forget(local string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	known, moved := x.public[local]
	if !moved {
		return
	}
	x.public[local] = alias{id: known.id, removed: true}
	time.AfterFunc(aliasLife, func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		if x.public[local].removed {
			delete(x.public, local)
		}
	})
}

// Public returns the ID by which clients know what the engine calls local.
func (x *IDs) Public(local string) string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if public, moved := x.public[local]; moved {
		return public.id
	}
	return local
}

// Replace puts public IDs in place of the engine's, wherever they occur in a document or a message. That is safe, since
// nothing else has the same 64 random digits. It leaves alone an ID that is part of a path on the engine's host.
func (x *IDs) Replace(text string) string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if len(x.public) == 0 {
		return text
	}
	var replaced []byte
	for end, digits := 0, 0; end < len(text); end++ {
		if c := text[end]; (c < '0' || c > '9') && (c < 'a' || c > 'f') {
			digits = 0
		} else if digits++; digits == engine.IDLength {
			start := end + 1 - digits
			if public, moved := x.public[text[start:end+1]]; moved && !strings.HasSuffix(text[:start], "/") {
				if replaced == nil {
					replaced = []byte(text)
				}
				copy(replaced[start:end+1], public.id)
			}
		}
	}
	if replaced == nil {
		return text
	}
	return string(replaced)
}
