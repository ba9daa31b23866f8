package simengine

import (
	"fmt"
	"net/http"
	"sync"

	"github.com/docker/docker/api/types/registry"
)

// Registry stands for every registry that its engines can reach. It has each
// of its images for all platforms. It is safe for concurrent use, and panics
// when given a malformed reference.
type Registry struct {
	mu        sync.Mutex
	tags      map[string]*published
	downloads int
}

type published struct {
	revision           int
	username, password string
	stalled            chan struct{} // downloads wait until it is closed
}

// NewRegistry returns a registry that has the given images.
func NewRegistry(refs ...string) *Registry {
	r := &Registry{tags: map[string]*published{}}
	for _, ref := range refs {
		r.Publish(ref)
	}
	return r
}

// Publish adds an image, or moves its tag to a newer one. The first image
// under a tag is the one that Engine.PreloadImages gives.
func (r *Registry) Publish(ref string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	tag := mustCanonical(ref)
	if p := r.tags[tag]; p != nil {
		p.revision++
		return
	}
	r.tags[tag] = &published{}
}

// RequirePassword makes a published image private.
func (r *Registry) RequirePassword(ref, username, password string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.tags[mustCanonical(ref)]
	p.username, p.password = username, password
}

// Stall holds up downloads of a published image, after their first line of
// progress, until resume is called.
func (r *Registry) Stall(ref string) (resume func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	stalled := make(chan struct{})
	r.tags[mustCanonical(ref)].stalled = stalled
	return sync.OnceFunc(func() { close(stalled) })
}

// Downloads counts the pulls that have begun to fetch an image which their engine lacked.
func (r *Registry) Downloads() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.downloads
}

func (r *Registry) countDownload() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.downloads++
}

// resolve finds an image by tag or by digest. It also returns the tag that it was published under.
func (r *Registry) resolve(ref string, auth *registry.AuthConfig) (tag string, image published, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	tag, image = r.find(ref)
	switch {
	case tag == "":
		err = refuse(http.StatusNotFound, "manifest for %s not found: manifest unknown: manifest unknown", ref)
	case image.password == "":
	case auth.Username == "":
		err = refuse(http.StatusInternalServerError, "Head %q: no basic auth credentials", ref)
	case auth.Username != image.username || auth.Password != image.password:
		err = refuse(http.StatusInternalServerError, "unauthorized: authentication required")
	}
	return tag, image, err
}

func (r *Registry) find(ref string) (tag string, image published) {
	if latest := r.tags[ref]; latest != nil {
		return ref, *latest
	}
	for tag, latest := range r.tags {
		for image = *latest; image.revision >= 0; image.revision-- {
			if ref == repository(tag)+"@"+indexDigest(tag, image.revision) {
				return tag, image
			}
		}
	}
	return "", published{}
}

func indexDigest(tag string, revision int) string {
	return digestOf(fmt.Append(nil, "index of ", tag, revision))
}
