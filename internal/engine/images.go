package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	apiimage "github.com/docker/docker/api/types/image"
	"github.com/docker/go-connections/nat"
	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/fanout"
)

// Image is an image as one engine holds it. It never changes.
type Image struct {
	Engine *Engine `json:"-"`
	// ID is this engine's. The classic and containerd stores give one image
	// different IDs.
	ID string
	// Tags and Digests are its names, in their short form.
	Tags, Digests []string
	// Arrived is when the engine last tagged it, as of its first reading. An
	// original has an earlier time than the copies that were made of it.
	Arrived time.Time
	// Summary is its entry in the engine's list.
	Summary string
	*Content
}

// Content is what stays the same when an image is copied between engines.
type Content struct {
	// Fingerprint is equal for images with equal layers and settings.
	Fingerprint  string
	Platform     Platform
	Created      time.Time
	Size         int64 // as one engine counts it
	Labels       map[string]string
	Env          []string
	ExposedPorts nat.PortSet
}

// Images returns the engine's images.
func (e *Engine) Images() []*Image { return e.images.get() }

// RefreshImages reads the engine's images again, so that the mirror shows what
// was done to them before the call.
func (e *Engine) RefreshImages(ctx context.Context) error { return e.images.refresh(ctx, e) }

func (e *Engine) listImages(ctx context.Context, was []*Image) ([]*Image, error) {
	listed, err := e.ListByID(ctx, Call{Path: "/images/json"})
	if err != nil {
		return nil, err
	}
	known := make(map[string]*Image, len(was))
	for _, image := range was {
		known[image.ID] = image
	}
	is, err := fanout.Map(slices.Sorted(maps.Keys(listed)), concurrentInspects, func(id string) (*Image, error) {
		return e.readImage(ctx, listed[id], known[id])
	})
	if err != nil {
		return nil, firstOf(err)
	}
	return slices.DeleteFunc(is, func(image *Image) bool { return image == nil }), nil
}

// readImage returns was if nothing has changed, and nil for an image that has
// gone since it was listed or that the engine cannot read.
func (e *Engine) readImage(ctx context.Context, summary gjson.Result, was *Image) (*Image, error) {
	if was != nil && was.Summary == summary.Raw {
		return was, nil
	}
	summary = gjson.Parse(strings.Clone(decodable[apiimage.Summary](summary).Raw))
	image := &Image{
		Engine:  e,
		ID:      summary.Get("Id").Str,
		Tags:    shortNames[reference.NamedTagged](summary.Get("RepoTags")),
		Digests: shortNames[reference.Canonical](summary.Get("RepoDigests")),
		Summary: summary.Raw,
	}
	// In the containerd store an ID can gain a platform, and with it size.
	if was != nil && gjson.Get(was.Summary, "Size").Raw == summary.Get("Size").Raw {
		image.Content, image.Arrived = was.Content, was.Arrived
		return image, nil
	}
	inspected, err := e.inspectImage(ctx, image.ID)
	if Refused(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	image.Content, image.Arrived = inspected.content(), inspected.Metadata.LastTagTime
	return image, nil
}

// InspectImage asks the engine what an image holds.
func (e *Engine) InspectImage(ctx context.Context, ref string) (*Content, error) {
	inspected, err := e.inspectImage(ctx, ref)
	if err != nil {
		return nil, err
	}
	return inspected.content(), nil
}

func (e *Engine) inspectImage(ctx context.Context, ref string) (imageDetails, error) {
	details, err := Decode[imageDetails](ctx, e, Call{Path: "/images/" + ref + "/json"})
	if err == nil && details.ID == "" { // it would be kept as the image's content for good
		err = e.noAnswer(fmt.Errorf("the description of image %s is empty", ref))
	}
	return details, err
}

// Names returns the image's tags, its digests and its ID.
func (i *Image) Names() []string { return slices.Concat(i.Tags, i.Digests, []string{i.ID}) }

// shortNames returns the names that are of one form. That drops the "<none>"
// entries of old engines too.
func shortNames[Form reference.Named](list gjson.Result) []string {
	var names []string
	for _, name := range list.Array() {
		parsed, _ := reference.ParseNormalizedNamed(name.Str)
		_, tagged := parsed.(reference.Tagged)
		_, digested := parsed.(reference.Digested)
		if _, ok := parsed.(Form); ok && tagged != digested {
			names = append(names, reference.FamiliarString(parsed))
		}
	}
	return names
}

type imageDetails struct {
	ID, Os, Architecture string
	Variant              string
	Created              string
	Size                 int64
	Config               dockerspec.DockerOCIImageConfig
	RootFS               struct{ Layers []string }
	Metadata             struct{ LastTagTime time.Time }
}

func (d imageDetails) platform() Platform {
	stated := normalPlatform(d.Os, d.Architecture)
	return normalVariant(stated.OS, stated.Architecture, d.Variant)
}

// content hashes the details through the OCI image types, which drop the empty
// and the container-only fields that some engines report and others do not.
func (d imageDetails) content() *Content {
	created, _ := time.Parse(time.RFC3339Nano, d.Created) // reproducible builds may leave it out
	content := &Content{
		Platform:     d.platform(),
		Env:          d.Config.Env,
		Created:      created,
		Size:         d.Size,
		Labels:       d.Config.Labels,
		ExposedPorts: nat.PortSet{},
	}
	for port := range d.Config.ExposedPorts {
		content.ExposedPorts[nat.Port(port)] = struct{}{}
	}
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(struct { // plain data, into a hash
		Platform string
		Created  time.Time
		Layers   []string
		Config   dockerspec.DockerOCIImageConfig
	}{content.Platform.OS + "/" + content.Platform.Architecture, created.UTC(), d.RootFS.Layers, d.Config})
	content.Fingerprint = hex.EncodeToString(hash.Sum(nil))
	return content
}
