// Package images makes the engines' images look like one store, and brings an
// image to the node that needs it.
//
// Images are told apart by digests of their content. The classic and the containerd
// image store digest different things, and identity.go says how the two are joined.
//
// A tag that was written through a manager is recorded in the store, and from
// then on means the recorded image whatever an engine says: a node's own tag is
// only a cache, which is corrected before it is used.
package images

import (
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/moby/locker"
	"github.com/sirupsen/logrus"
	"golang.org/x/sync/singleflight"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// Service is safe for concurrent use.
type Service struct {
	engines    *roster.Roster
	containers *inventory.Inventory
	store      *store.Store
	log        logrus.FieldLogger
	metrics    *metrics.Metrics
	catalog    *catalog

	started time.Time

	// turns orders the changes to a name or an image, and tagLocks those to a tag on one node.
	turns    pace.Turns
	tagLocks locker.Locker

	transfers singleflight.Group
	// wanted holds the ID of the node that a create found without an image. The pull
	// that follows goes there.
	wanted *lru.Cache[want, string]
	// failedOffers holds when an image last failed to reach a builder.
	failedOffers *lru.Cache[transferKey, time.Time]

	mu          sync.Mutex
	writes      map[nodeTag]int        // the writes under way
	copied      map[transferKey]*meter // the transfers under way
	slots       map[nodePair]*slots    // their bounds
	corrections map[string]int         // the corrections of tags under way, by node ID
	keepers     map[*Keeper]bool       // those of the requests under way
	builds      map[*Write]bool        // those under way in the containerd store
	doomed      map[string]bool        // the IDs that are being deleted
}

// New returns the service for the images on engines.
func New(engines *roster.Roster, containers *inventory.Inventory, store *store.Store, figures *metrics.Metrics, log logrus.FieldLogger) *Service {
	const remembered = 1024
	wanted, _ := lru.New[want, string](remembered) // fails only for a size below 1
	failedOffers, _ := lru.New[transferKey, time.Time](remembered)
	return &Service{
		engines:      engines,
		containers:   containers,
		store:        store,
		log:          log,
		metrics:      figures,
		catalog:      newCatalog(),
		slots:        map[nodePair]*slots{},
		wanted:       wanted,
		failedOffers: failedOffers,
		corrections:  map[string]int{},
		keepers:      map[*Keeper]bool{},
		doomed:       map[string]bool{},
		builds:       map[*Write]bool{},
		started:      time.Now(),
		writes:       map[nodeTag]int{},
		copied:       map[transferKey]*meter{},
	}
}

// Replace swaps one reading of an engine's images for the next.
func (s *Service) Replace(was, is []*engine.Image) { s.catalog.replace(was, is) }

// Count returns the number of different images.
func (s *Service) Count() int { return len(s.idsByPublicID()) }
