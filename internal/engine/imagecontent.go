package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"time"

	apiimage "github.com/docker/docker/api/types/image"
	"github.com/docker/go-connections/nat"
	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Content is what an engine says of an image, besides its names.
type Content struct {
	// Fingerprint hashes the layers and settings. It is all that the two stores have in common,
	// but engines of different versions can describe one image differently.
	Fingerprint string
	// Containerd says which store it is in, and Manifest is the digest of this platform's
	// manifest there, if the engine tells it.
	Containerd bool
	Manifest   string
	// Manifests lists those of all its platforms, without their containers. It is too large to be saved.
	Manifests Shared `json:"-"`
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

func (c *Client) inspectImage(ctx context.Context, ref string, query url.Values) (imageDetails, error) {
	details, err := Decode[imageDetails](ctx, c, Call{Path: "/images/" + ref + "/json", Query: query})
	if err == nil && details.ID == "" { // a caller would keep the empty content forever
		err = c.NoAnswer(fmt.Errorf("the description of image %s is empty", ref))
	}
	return details, err
}

// InspectPlatforms returns the content of each platform of an image that the engine can run, starting with the one
// that the engine describes by default. It also returns when the image was last tagged.
func (c *Client) InspectPlatforms(ctx context.Context, id string) (contents []*Content, tagged time.Time, err error) {
	usual, err := c.inspectImage(ctx, id, url.Values{"manifests": {"1"}})
	if err != nil {
		return nil, tagged, err
	}
	for _, manifest := range usual.Manifests {
		if manifest.ImageData != nil {
			manifest.ImageData.Containers = nil
		}
	}
	manifests := share(rawjson.Encode(usual.Manifests))
	for _, manifest := range usual.Manifests {
		if manifest.ImageData == nil || !manifest.Available && manifest.ImageData.Size.Unpacked == 0 {
			continue
		}
		stated := manifest.ImageData.Platform
		platform := normalVariant(stated.OS, stated.Architecture, stated.Variant)
		details, position := usual, 0
		if platform != usual.platform() {
			details, err = c.inspectImage(ctx, usual.ID, url.Values{"platform": {rawjson.Encode(stated)}})
			if err != nil {
				return nil, tagged, err
			}
			position = len(contents)
		}
		// Before API 1.49 an engine describes its usual platform whichever is asked for.
		if content := details.content(); content.Platform.Architecture == platform.Architecture {
			content.Platform, content.Manifest, content.Partial = platform, manifest.ID, !manifest.Available
			content.Manifests = manifests
			contents = slices.Insert(contents, position, content)
		}
	}
	if len(contents) == 0 {
		contents = []*Content{usual.content()}
	}
	return contents, usual.Metadata.LastTagTime, nil
}

// PlatformIn reads a platform as the API describes one, in an object.
func PlatformIn(object gjson.Result) Platform {
	return normalVariant(object.Get("os").Str, object.Get("architecture").Str, object.Get("variant").Str)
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
