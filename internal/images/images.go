// Package images makes the engines' images look like one store, and brings an
// image to the node that needs it.
//
// Images are told apart by their content, not by their IDs, which differ
// between the classic and the containerd image store.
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
	"github.com/shoal-cluster/shoal/internal/inventory"
	"github.com/shoal-cluster/shoal/internal/metrics"
	"github.com/shoal-cluster/shoal/internal/roster"
	"github.com/shoal-cluster/shoal/internal/store"
)

// Service is safe for concurrent use.
type Service struct {
	engines    *roster.Roster
	containers *inventory.Inventory
	store      *store.Store
	log        logrus.FieldLogger
	metrics    *metrics.Metrics
	catalog    *catalog

	// recordLocks orders changes to a tag's record, and tagLocks those to a tag
	// on one node.
	recordLocks, tagLocks locker.Locker

	transfers singleflight.Group
	// wanted holds, by image name, the ID of the node that a create found
	// without it. The pull that follows goes there.
	wanted *lru.Cache[string, string]
	// failedOffers holds when an image last failed to reach a builder.
	failedOffers *lru.Cache[transferKey, time.Time]

	mu     sync.Mutex
	writes map[nodeTag]int            // the writes under way
	copied map[transferKey]*meter     // the transfers under way
	slots  map[nodePair]chan struct{} // their bounds
	// corrections is, by node ID, read-locked while one of the node's tags is corrected.
	corrections map[string]*sync.RWMutex
}

// New returns the service for the images on engines.
func New(engines *roster.Roster, containers *inventory.Inventory, store *store.Store, figures *metrics.Metrics, log logrus.FieldLogger) *Service {
	const remembered = 1024
	wanted, _ := lru.New[string, string](remembered) // fails only for a size below 1
	failedOffers, _ := lru.New[transferKey, time.Time](remembered)
	return &Service{
		engines:      engines,
		containers:   containers,
		store:        store,
		log:          log,
		metrics:      figures,
		catalog:      newCatalog(),
		slots:        map[nodePair]chan struct{}{},
		wanted:       wanted,
		failedOffers: failedOffers,
		corrections:  map[string]*sync.RWMutex{},
		writes:       map[nodeTag]int{},
		copied:       map[transferKey]*meter{},
	}
}

// Replace swaps one reading of an engine's images for the next.
func (s *Service) Replace(was, is []*engine.Image) { s.catalog.replace(was, is) }

// Count returns the number of different images.
func (s *Service) Count() int { return s.catalog.count() }
