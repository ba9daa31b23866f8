package images

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/docker/docker/pkg/jsonmessage"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
)

type transferKey struct {
	nodeID, original string
	platform         engine.Platform
}

func transferOf(image identity, target *engine.Engine) transferKey {
	return transferKey{target.ID, image.original, image.platform}
}

// meter counts the bytes of a transfer as they are read.
type meter struct {
	source  io.Reader
	read    atomic.Int64
	size    int64       // the image's, which its archive exceeds a little
	stalled *time.Timer // put off by each read
	count   func(bytes int)
	stop    func()
}

func (s *Service) startMeter(key transferKey, archive io.Reader, image *engine.Image, stalled *time.Timer) *meter {
	m := &meter{source: archive, stalled: stalled, count: s.metrics.TransferredBytes, size: gjson.Get(image.Summary, "Size").Int(), stop: func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.copied, key)
	}}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.copied[key] = m
	return m
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.source.Read(p)
	m.read.Add(int64(n))
	m.count(n)
	m.stalled.Reset(transferPatience)
	return n, err
}

// reading returns how far a transfer has come, or nil if it is not under way.
func (s *Service) reading(key transferKey) *jsonmessage.JSONProgress {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.copied[key]
	if m == nil {
		return nil
	}
	return &jsonmessage.JSONProgress{Current: min(m.read.Load(), m.size), Total: m.size}
}
