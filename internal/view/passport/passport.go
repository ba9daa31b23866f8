// Package passport reads and writes the label in which a manager says who a container is.
//
// An engine chooses a container's ID, and takes no word on when it was created or how it last ended. The copy that a
// move makes has all that in its passport, so the store need not know of any container that is not moving. A passport
// is signed together with the ID of its node, so no node can write one, or use another's.
package passport

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Passport is what a manager vouches for. Engines keep it, so no key may be renamed or removed.
type Passport struct {
	// Powers is a digest of the access to its host that its create asked for. It is empty if that was none.
	Powers string `json:"powers,omitempty"`
	// Past is nil for a container that is still where it was created.
	Past *Past `json:"past,omitempty"`
	// Inherited has the anonymous volumes that it got by --volumes-from, and that its engine takes for named ones because
	// they have moved.
	Inherited []string `json:"inherited,omitempty"`
	// Sockets has the sockets to the cluster that it has bound, or has taken from another container.
	Sockets []Socket `json:"sockets,omitempty"`
	// HostAccess is set unless all that it asked for is known to give it no hold on its host.
	HostAccess bool `json:"hostAccess,omitempty"`
	// Tied is set if a confined caller gave it that access, which therefore holds for this node alone.
	Tied bool `json:"tied,omitempty"`
}

// A Socket leads from a container to the cluster, in place of the engine's own.
type Socket struct {
	// Path is where the node's agent listens, and Asked is the source of the bind that it stands for.
	Path  string `json:"path"`
	Asked string `json:"asked"`
	// Mode is the value of label.Socket.
	Mode string `json:"mode,omitempty"`
	// Since is when the container was first created, by a manager's clock. Its node's word would not do.
	Since time.Time `json:"since"`
}

// Past is what a copy takes over from its original.
type Past struct {
	// ID and Created are those that the container's client was first given.
	ID      string    `json:"id"`
	Created time.Time `json:"created"`

	// Serial is the passport's own. Of the containers that show it, only the first is believed.
	Serial string `json:"serial"`
	// Move is the ID of the move that made the copy. Original is the engine's ID of what it copied from node From.
	Move     string `json:"move"`
	From     string `json:"from"`
	Original string `json:"original"`

	// FailedStart is set if the original has never run, but was tried. It counts until the copy is tried.
	FailedStart *FailedStart `json:"failedStart,omitempty"`
	// Exit is how the last run ended, if there was one. It counts until the copy starts.
	Exit *Exit `json:"exit,omitempty"`
	// Restarts and Endpoints are what that run has left in an inspect. Endpoints are by the network's name.
	Restarts  int                 `json:"restarts,omitempty"`
	Endpoints map[string]Endpoint `json:"endpoints,omitempty"`
	// Modes has, by their paths in the container, the Mode of the mounts that the copy asks for in another way.
	Modes map[string]string `json:"modes,omitempty"`
	// Host has the fields of the original's HostConfig for which the copy had to be given other values.
	Host map[string]json.RawMessage `json:"host,omitempty"`
	// Anonymous has the original's anonymous volumes. The copy mounts them by name, so its engine will not remove them.
	Anonymous  []string `json:"anonymous,omitempty"`
	AutoRemove bool     `json:"autoRemove,omitempty"`
}

// Exit has the fields of an inspect's State that tell how a run ended, under the same names.
type Exit struct {
	ExitCode              int
	Error                 string `json:",omitempty"`
	OOMKilled             bool   `json:",omitempty"`
	StartedAt, FinishedAt time.Time
	Health                *Health `json:",omitempty"`
}

// Health is how a run's health checks ended. Their output is too large for a label.
type Health struct {
	Status        string
	FailingStreak int
}

// Endpoint has the fields of an endpoint that a run fills in and leaves, under the same names.
type Endpoint struct {
	NetworkID string   `json:",omitempty"`
	DNSNames  []string `json:",omitempty"`
}

// FailedStart is what a first start that has failed leaves in an inspect's State.
type FailedStart struct {
	ExitCode int
	Error    string
	// Bad is set if the fault was the container's own, so that it has released its room.
	Bad bool `json:",omitempty"`
}

// Key signs the passports of one cluster. An empty key signs and accepts none.
type Key string

// Sign returns the value of the label for a container on a node.
func (k Key) Sign(p Passport, nodeID string) string {
	if k == "" {
		return ""
	}
	content := strings.TrimPrefix(rawjson.Encode(p), "{}") // A blank passport is only a signature.
	return k.signature(content, nodeID) + " " + content
}

// blank is shared by most containers.
var blank = &Passport{}

// Read returns the passport in a label, which must not be changed. It is nil unless it was signed for the node.
func (k Key) Read(label, nodeID string) *Passport {
	signature, content, found := strings.Cut(label, " ")
	if k == "" || !found || !hmac.Equal([]byte(signature), []byte(k.signature(content, nodeID))) {
		return nil
	}
	if content == "" {
		return blank
	}
	p := new(Passport)
	if json.Unmarshal([]byte(content), p) != nil {
		return nil
	}
	return p
}

func (k Key) signature(content, nodeID string) string {
	mac := hmac.New(sha256.New, []byte(k))
	mac.Write([]byte(nodeID + "\n" + content))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:sha256.Size/2])
}
