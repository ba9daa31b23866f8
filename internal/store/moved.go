package store

import "github.com/shoal-cluster/shoal/internal/store/raftlog"

// ErrNotPrimary is [raftlog.ErrNotPrimary], for callers that do not import that package yet.
var ErrNotPrimary = raftlog.ErrNotPrimary

// Peering is [raftlog.Peering], for callers that do not import that package yet.
type Peering = raftlog.Peering
