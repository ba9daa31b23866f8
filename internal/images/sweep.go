package images

import (
	"context"
	"errors"
	"net/url"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fanout"
	"github.com/shoal-cluster/shoal/internal/roster"
	"github.com/shoal-cluster/shoal/internal/store"
)

var errAway = errors.New("the node is away")

// retire removes a tag. It first records that the tag counts on no node, whether
// or not that can be told today. Every node is named, since one that seems to
// lack the tag may be away, or be getting it at this moment.
func (s *Service) retire(ctx context.Context, tag string) error {
	err := s.updateRecord(ctx, tag, func(record *store.Tag) {
		record.Images, record.LeftOn = nil, nil
		for _, node := range s.store.Nodes() {
			record.LeftOn = append(record.LeftOn, node.ID)
		}
	})
	if err != nil {
		return err
	}
	return s.sweep(ctx, s.store.Tag(tag))
}

// Sweep takes removed tags from the nodes that were away at the time.
func (s *Service) Sweep(ctx context.Context) {
	for _, record := range s.store.RemovedTags() {
		if err := s.sweep(ctx, record); err != nil && ctx.Err() == nil {
			s.log.WithError(err).Error("Cannot record that a removed tag is gone")
		}
	}
}

// sweep leaves on the record the nodes that it could not clear, for the next try.
func (s *Service) sweep(ctx context.Context, record store.Tag) error {
	cleared, _ := fanout.Map(record.LeftOn, roster.Concurrency, func(nodeID string) (string, error) {
		if _, belongs := s.store.Node(nodeID); belongs {
			e := s.engines.ByID(nodeID)
			if e == nil || !e.Healthy() {
				return "", errAway
			}
			if err := s.dropStaleTag(ctx, e, record.Name); err != nil {
				return "", err
			}
		}
		return nodeID, nil
	})
	return s.updateRecord(ctx, record.Name, func(record *store.Tag) {
		record.LeftOn = slices.DeleteFunc(record.LeftOn, func(nodeID string) bool { return slices.Contains(cleared, nodeID) })
	})
}

// dropStaleTag removes e's tag, unless that counts.
func (s *Service) dropStaleTag(ctx context.Context, e *engine.Engine, tag string) error {
	if held := heldBy(e, tag); held != nil && !s.counts(held, tag) {
		if err := s.anchor(ctx, held); err != nil {
			return err
		}
	}
	defer s.lockTag(e, tag)()
	switch held := heldBy(e, tag); {
	case held == nil || s.counts(held, tag):
		return nil
	case s.beingWritten(e, tag):
		return errTagBusy(tag)
	}
	return deleteOn(ctx, e, tag, url.Values{"force": {"1"}})
}

// anchor gives a copy one of the tags that its image has in the cluster, if any.
// An engine deletes an image with its last tag, and this copy may be the only one.
func (s *Service) anchor(ctx context.Context, held *engine.Image) error {
	image := s.entry(held.Fingerprint)
	if image == nil {
		return nil
	}
	for _, tag := range image.tags {
		if tagged, err := s.correctTag(ctx, held.Engine, tag, held.ID, held.Content); tagged || err != nil {
			return err
		}
	}
	return nil
}
