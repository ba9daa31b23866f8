// Package move takes containers that are not running, and volumes that no running container has, to another node.
//
// Things that must be on one node move together, as a [Bundle]. Every move has the same steps, whoever asks for it:
//
//  1. The store records the intent. From now on the copies are hidden from clients.
//  2. The target's engine makes empty copies, and the agents carry the files and logs, verify them and flush them.
//  3. One write to the store shows the copies and hides the originals.
//  4. The originals are removed, and then the record.
//
// If a move is cut, the record says which of the two sets is hidden, and the primary removes that one once both nodes
// answer. Package placement decides what goes where. It holds the bundle at a [locality.Gate] meanwhile.
//
// gather.go finds what must move together, and examine.go whether it can. transfer.go has the first three steps, and
// clear.go the last. digest.go tells whether an original has changed, and late.go removes copies that come late.
package move

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"

	"github.com/docker/docker/pkg/stringid"
	"github.com/sirupsen/logrus"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/reschedule"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/resource/networks"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/eventlog"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/view/lookup"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Config is what a Mover works with.
type Config struct {
	Store      *store.Store
	Engines    *view.Roster
	Containers *inventory.Inventory
	Hidden     *lookup.Hidden
	Volumes    *homes.Register
	Networks   *networks.Service
	Gate       *locality.Gate
	Agents     *agent.Client // nil for a list or a file
	// Rescheduler returns nil unless this manager is the primary.
	Rescheduler func() *reschedule.Rescheduler
	Rules       spec.Rules
	// Limit is the most bytes that move unasked.
	Limit   int64
	Events  *eventlog.Log
	Metrics *metrics.Metrics
	Log     logrus.FieldLogger
}

// Mover moves things. It is safe for concurrent use.
type Mover struct {
	Config
	Followers Followers

	echoes   *echoes
	carriers sync.Map // the IDs of the nodes whose agents can carry files
	underWay sync.Map // by a move's ID, the *meter of each that a goroutine of this manager works on
}

// New returns a Mover.
func New(config Config) *Mover { return &Mover{Config: config, echoes: newEchoes()} }

// SetCarries records whether a node's agent can take part in moves.
func (m *Mover) SetCarries(nodeID string, carries bool) {
	if carries {
		m.carriers.Store(nodeID, true)
	} else {
		m.carriers.Delete(nodeID)
	}
}

// Carries reports whether things can move to e, or from it.
func (m *Mover) Carries(e *view.Engine) bool {
	_, carries := m.carriers.Load(e.ID)
	return carries
}

// Possible fails, and says why, unless this cluster can move anything at all.
func (m *Mover) Possible() error {
	switch {
	case m.Agents == nil:
		return fault.NotImplemented("only agents can move things between nodes, and the engines of a list or a file " +
			"have none: have the nodes run `shoal join`")
	case m.Store.PassportKey() == "":
		return fault.Unavailable("nothing moves between nodes until every manager is upgraded: " +
			"upgrade, start or remove those that `shoal doctor` names")
	}
	return nil
}

func agentOf(e *view.Engine) agent.Node { return agent.Node{ID: e.ID, Addr: e.Status().Addr} }

// Logs answers a request for a container's logs, with those from before its moves. With onlyKept it has only those.
func (m *Mover) Logs(ctx context.Context, c *view.Container, call engine.Call, onlyKept bool) (*http.Response, error) {
	call.Path = "/containers/" + c.ID + "/logs"
	if err := c.Engine.CheckVersion(call); err != nil {
		return nil, err
	}
	version := c.Engine.Status().API.Nearest(call.Version)
	response, err := m.Agents.Logs(ctx, agentOf(c.Engine), c.ID, version, call.Query, onlyKept)
	if err != nil {
		return nil, c.Engine.NoAnswer(err)
	}
	return response, nil
}

// KeepsLogs reports whether a container's agent may have logs from before a move.
func (m *Mover) KeepsLogs(c *view.Container) bool { return c.Past() != nil && m.Carries(c.Engine) }

// AsBefore returns the inspect of a container with the restart policy that it had before its move began.
func (m *Mover) AsBefore(c *view.Container, inspected gjson.Result) gjson.Result {
	record := m.Store.Homes.Get(store.ContainerKind, c.ID).Move
	if record == nil || record.RestartPolicy == "" || inspected.Get("HostConfig.RestartPolicy.Name").Str != "no" {
		return inspected
	}
	document := rawjson.From(inspected)
	document.Edit("HostConfig", func(host *rawjson.Object) { host.Set("RestartPolicy", record.RestartPolicy) })
	return gjson.Parse(document.String())
}

// Report lists the moves that are under way, or have yet to be cleared up.
func (m *Mover) Report() []report.Moving {
	moving := []report.Moving{}
	for id, rows := range m.Store.Homes.Moves() {
		first := rows[0].Move
		entry := report.Moving{From: m.nodeName(first.From), To: m.nodeName(first.To), Stage: report.ClearingUp}
		if found, ours := m.underWay.Load(id); ours && !first.Committed() {
			if meter := found.(*meter); !meter.ended.Load() {
				entry.Stage, entry.Bytes, entry.Copied = report.Copying, meter.total, meter.copied.Load()
			}
		}
		for _, row := range rows {
			entry.Things = append(entry.Things, m.describe(row))
		}
		slices.Sort(entry.Things)
		moving = append(moving, entry)
	}
	slices.SortFunc(moving, func(a, b report.Moving) int { return slices.Compare(a.Things, b.Things) })
	return moving
}

func (m *Mover) describe(row store.Home) string {
	name := row.Name
	if row.Kind == store.ContainerKind {
		name = stringid.TruncateID(name)
		original, target := containerOn(m.Engines.ByID(row.Move.From), row.Name), m.Engines.ByID(row.Move.To)
		if c := cmp.Or(original, copyOn(target, row.Move.ID, row.Name)); c != nil {
			name = c.Name
		}
	}
	return locality.Subject(row.Kind, name)
}

func (m *Mover) nodeName(id string) string {
	node, _ := m.Store.Nodes.Get(id)
	return cmp.Or(node.Name, id)
}
