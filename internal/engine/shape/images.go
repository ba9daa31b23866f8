package shape

import "github.com/shoal-cluster/shoal/internal/wire/rawjson"

// ImageUsage is an image in the answer to GET /system/df.
var ImageUsage = Kind{
	{version: "1.43", down: nameNone},
	{version: "1.44", down: repeatSize},
}

// ImageSummary is an entry of GET /images/json.
var ImageSummary = append(Kind{
	{version: "1.47", down: drop("Manifests")},
	{version: "1.48", down: drop("Descriptor")},
	{version: "1.51", down: func(image *rawjson.Object) { image.Set("Containers", "-1") }},
}, ImageUsage...)

// Image is the answer to GET /images/{name}/json.
var Image = Kind{
	{version: "1.44", up: drop("VirtualSize"), down: repeatSize},
	{
		version: "1.45",
		up:      drop("Container", "ContainerConfig"),
		down:    all(fill(`""`, "Container"), fill("null", "ContainerConfig")),
	},
	{
		version: "1.50",
		up:      in("Config", drop(containerTexts...), drop(containerFlags...)),
		down:    in("Config", fill(`""`, containerTexts...), fill("false", containerFlags...)),
	},
	{
		version: "1.52",
		up:      all(dropEmpty(imageTexts...), in("Config", dropEmpty(configTexts...), dropEmpty(configLists...))),
		down:    all(fill(`""`, imageTexts...), in("Config", fill(`""`, configTexts...), fill("null", configLists...))),
	},
	{version: "1.53", down: drop("Identity")},
}

var (
	// Before 1.50, an image's Config has these fields of a container's.
	containerTexts = []string{"Hostname", "Domainname", "Image"}
	containerFlags = []string{"AttachStdin", "AttachStdout", "AttachStderr", "Tty", "OpenStdin", "StdinOnce"}

	// From 1.52, these are left out if they are empty.
	imageTexts  = []string{"Parent", "Comment", "DockerVersion", "Author"}
	configTexts = []string{"User", "WorkingDir"}
	configLists = []string{"Cmd", "Entrypoint", "Env", "Labels", "OnBuild", "Volumes"}
)

func repeatSize(image *rawjson.Object) {
	image.Set("VirtualSize", rawjson.Encode(image.Get("Size").Int()))
}

// nameNone marks a nameless image, which Docker 20.10 would otherwise not show.
func nameNone(image *rawjson.Object) {
	if image.Get("RepoTags").Raw == "[]" && image.Get("RepoDigests").Raw == "[]" {
		image.Set("RepoTags", `["<none>:<none>"]`)
		image.Set("RepoDigests", `["<none>@<none>"]`)
	}
}
