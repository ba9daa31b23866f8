package store

import (
	"context"
	"crypto/rand"
)

// PassportKey returns the secret with which managers sign their containers' labels. It is empty until
// EnsurePassportKey, and never changes after that: a container whose signature failed would lose its ID.
func (s *Store) PassportKey() (key string) {
	s.read(func(st state) { key = *st.PassportKey })
	return key
}

// EnsurePassportKey makes the key, if there is none and every manager can read it.
func (s *Store) EnsurePassportKey(ctx context.Context) error {
	if s.PassportKey() != "" || s.Format() < 2 {
		return nil
	}
	return s.commit(ctx, "record the key for containers' labels", command{PutPassportKey: new(rand.Text())})
}
