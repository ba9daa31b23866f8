package networks

import (
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/view"
)

// IsOn reports whether a node has a network of the name, and need not wait for it to come.
func (s *Service) IsOn(name string, e *view.Engine) bool {
	return homes.On(s.index.copies(name), e) != nil
}
