package homes_test

import (
	"testing"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

var cacheLabels = map[string]string{label.Scope: label.NodeScope}

func TestALabelledVolumeIsRememberedAsACache(t *testing.T) {
	r, a, _ := newRegister(t)
	made := volumeOn(a, "data", cacheLabels)
	r.Replace(nil, made)
	r.Sync(t.Context())
	r.Replace(made, nil)
	r.Sync(t.Context())
	if _, cache := r.Cache("data"); !cache {
		t.Error("the scope was lost with the last copy")
	}
}

func TestAContainersAnonymousVolumeIsNoCache(t *testing.T) {
	r, a, _ := newRegister(t)
	name := engine.RandomID()
	r.Replace(nil, volumeOn(a, name, cacheLabels))
	r.Sync(t.Context())
	if homes.IsCache(r.Copies(name)[0]) || r.Home(name).Request != "" {
		t.Errorf("it is a cache, with the record %+v", r.Home(name))
	}
}

func TestAnOrdinaryVolumeOutweighsTheRestoredRecordOfACache(t *testing.T) {
	r, a, _ := newRegister(t)
	request, nodes := `{"Name":"data","Labels":{"shoal.scope":"node"}}`, []string{a.ID}
	must(t, r.Put(t.Context(), store.Home{Kind: "volume", Name: "data", Nodes: nodes, Request: request}))
	must(t, r.Put(t.Context(), store.Home{Kind: "unrecorded", Name: "volume", Nodes: nodes}))
	r.Replace(nil, volumeOn(a, "data", nil))
	r.Sync(t.Context())
	if homes.IsCache(r.Copies("data")[0]) {
		t.Error("the volume passes for a copy of the cache")
	}
}
