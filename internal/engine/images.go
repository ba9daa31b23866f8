package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	apiimage "github.com/docker/docker/api/types/image"
	"github.com/docker/go-connections/nat"
	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// KeptRepository holds the tags by which a manager keeps an engine from dropping an image.
const KeptRepository = "shoal-kept"

// Image is an image for one platform, as one engine holds it. It never changes. In the
// containerd store several can have one ID.
type Image struct {
	Engine *Engine `json:"-"`
	// ID is a digest, which no upgrade of the engine changes: in the classic store that of the
	// image's configuration, and in the containerd store that of its index or manifest.
	ID string
	// Tags and Digests are its names, in their short form.
	Tags, Digests []string
	// Kept says that it has a tag in KeptRepository, which is not among its names.
	Kept bool
	// Arrived is when the engine last tagged it, as of its first reading. An
	// original has an earlier time than the copies that were made of it.
	Arrived time.Time
	// Summary is its entry in the engine's list.
	Summary string
	*Content
}

// Content is what an engine says of an image, besides its names.
type Content struct {
	// Fingerprint hashes the layers and settings. It is all that the two stores have in common,
	// but engines of different versions can describe one image differently.
	Fingerprint string
	// Containerd says which store it is in, and Manifest is the digest of this platform's
	// manifest there, if the engine tells it.
	Containerd bool
	Manifest   string
	// Partial says that the engine can run it but not save it. The containerd store does not
	// download a layer that it has unpacked already.
	Partial bool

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
	known := make(map[string][]*Image, len(was))
	for _, image := range was {
		known[image.ID] = append(known[image.ID], image)
	}
	is, err := fanout.Map(slices.Sorted(maps.Keys(listed)), concurrentInspects, func(id string) ([]*Image, error) {
		return e.readImage(ctx, listed[id], known[id])
	})
	if err != nil {
		return nil, firstOf(err)
	}
	return slices.Concat(is...), nil
}

// readImage returns an Image for each platform of a list entry. That is was if nothing has
// changed, and none if the entry has gone since it was listed or the engine cannot read it.
func (e *Engine) readImage(ctx context.Context, summary gjson.Result, was []*Image) ([]*Image, error) {
	if len(was) > 0 && was[0].Summary == summary.Raw {
		return was, nil
	}
	summary = gjson.Parse(strings.Clone(decodable[apiimage.Summary](summary).Raw))
	listed := Image{
		Engine:  e,
		ID:      summary.Get("Id").Str,
		Tags:    shortNames[reference.NamedTagged](summary.Get("RepoTags")),
		Digests: shortNames[reference.Canonical](summary.Get("RepoDigests")),
		Summary: summary.Raw,
	}
	isKept := func(name string) bool {
		return strings.HasPrefix(name, KeptRepository+":") || strings.HasPrefix(name, KeptRepository+"@")
	}
	listed.Kept = slices.ContainsFunc(listed.Tags, isKept)
	listed.Tags, listed.Digests = slices.DeleteFunc(listed.Tags, isKept), slices.DeleteFunc(listed.Digests, isKept)
	var contents []*Content
	// In the containerd store an ID can gain a platform, and with it size.
	if len(was) > 0 && gjson.Get(was[0].Summary, "Size").Raw == summary.Get("Size").Raw {
		listed.Arrived = was[0].Arrived
		for _, image := range was {
			contents = append(contents, image.Content)
		}
	} else {
		details, err := e.inspectImage(ctx, listed.ID, url.Values{"manifests": {"1"}})
		if err == nil {
			contents, err = e.readPlatforms(ctx, details)
		}
		if Refused(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		listed.Arrived = details.Metadata.LastTagTime
	}
	images := make([]*Image, len(contents))
	for i, content := range contents {
		image := listed
		image.Content = content
		images[i] = &image
	}
	return images, nil
}

// readPlatforms returns the platforms of an image that the engine can run, the one that it
// describes by default first.
func (e *Engine) readPlatforms(ctx context.Context, usual imageDetails) ([]*Content, error) {
	var contents []*Content
	for _, manifest := range usual.Manifests {
		if manifest.ImageData == nil || !manifest.Available && manifest.ImageData.Size.Unpacked == 0 {
			continue
		}
		stated := manifest.ImageData.Platform
		platform := normalVariant(stated.OS, stated.Architecture, stated.Variant)
		details, position := usual, 0
		if platform != usual.platform() {
			var err error
			if details, err = e.inspectImage(ctx, usual.ID, url.Values{"platform": {rawjson.Encode(stated)}}); err != nil {
				return nil, err
			}
			position = len(contents)
		}
		// Before API 1.49 an engine describes its usual platform whichever is asked for.
		if content := details.content(); content.Platform.Architecture == platform.Architecture {
			content.Platform, content.Manifest, content.Partial = platform, manifest.ID, !manifest.Available
			contents = slices.Insert(contents, position, content)
		}
	}
	if len(contents) == 0 {
		return []*Content{usual.content()}, nil
	}
	return contents, nil
}

// InspectImage asks the engine what an image holds.
func (e *Engine) InspectImage(ctx context.Context, ref string) (*Content, error) {
	inspected, err := e.inspectImage(ctx, ref, nil)
	if err != nil {
		return nil, err
	}
	return inspected.content(), nil
}

func (e *Engine) inspectImage(ctx context.Context, ref string, query url.Values) (imageDetails, error) {
	details, err := Decode[imageDetails](ctx, e, Call{Path: "/images/" + ref + "/json", Query: query})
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
	GraphDriver          struct{ Name string }
	Descriptor           struct{ Digest string }
	Manifests            []apiimage.ManifestSummary
}

func (d imageDetails) platform() Platform {
	stated := normalPlatform(d.Os, d.Architecture)
	return normalVariant(stated.OS, stated.Architecture, d.Variant)
}

// content hashes the details through the OCI image types, which drop the empty
// and the container-only fields that some engines report and others do not. Stores hold
// fingerprints, so what goes into the hash must not change.
func (d imageDetails) content() *Content {
	created, _ := time.Parse(time.RFC3339Nano, d.Created) // reproducible builds may leave it out
	content := &Content{
		Platform:     d.platform(),
		Env:          d.Config.Env,
		Containerd:   d.Descriptor.Digest != "" || d.GraphDriver.Name == "overlayfs",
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
