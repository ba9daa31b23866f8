// Package images makes the images of all engines look like one image store, and brings an image to the node that
// needs it.
//
// Package catalog says what each name means and which nodes have that image. This package acts on the engines. A
// node's own tag is only a cache of what the catalog says, and is corrected before it is used.
//
// [Service] lists the parts that serve requests. Three more parts are shared among them: the copier moves an image
// from one node to another, the tagger corrects the tags on a node, and the retainer keeps images that are still
// needed from being deleted.
package images

import (
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
)

// Service has one part for each job. All of them are safe for concurrent use.
type Service struct {
	Catalog    *catalog.Catalog // resolves names, IDs and keys
	Lister     *Lister          // list, inspect, history and disk usage
	Provider   *Provider        // chooses the image for a create, and gets it to the node
	BaseImages *BaseImages      // gets a builder the images that builds start from
	Puller     *Puller          // pull
	Writer     *Writer          // build, import, load, commit and tag
	Exporter   *Exporter        // push and save
	Remover    *Remover         // remove, prune, and cleaning up nodes that were away
}

// common is what the parts that change images all work with. Each of them embeds it, and adds its own state.
type common struct {
	catalog  *catalog.Catalog
	engines  *view.Roster
	store    *store.Store
	tagger   *tagger
	retainer *retainer
	log      logrus.FieldLogger
}

// New builds the parts and connects them.
func New(
	engines *view.Roster, containers *inventory.Inventory, store *store.Store,
	metrics *metrics.Metrics, log logrus.FieldLogger,
) *Service {
	names := catalog.New(engines, store)
	tagger := &tagger{catalog: names}
	shared := common{names, engines, store, tagger, &retainer{catalog: names, tagger: tagger}, log}
	misses, _ := lru.New[miss, string](maxMisses) // lru.New fails only for a size below 1
	failedAt, _ := lru.New[transferKey, time.Time](maxFailures)
	writer := &Writer{shared}
	puller := &Puller{shared, writer, misses}
	provider := &Provider{common: shared, copier: newCopier(names.Index, metrics), puller: puller}
	return &Service{
		Catalog:    names,
		Lister:     &Lister{names, containers, engines},
		Provider:   provider,
		BaseImages: &BaseImages{shared, provider, failedAt},
		Puller:     puller,
		Writer:     writer,
		Exporter:   &Exporter{shared, provider, writer},
		Remover:    &Remover{shared, containers},
	}
}
