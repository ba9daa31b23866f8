package simengine

import (
	"net/http"

	"github.com/docker/docker/api/types/versions"
)

// These options describe the releases of Docker that TestContract compares the simulated engine with.
var (
	Engine20 = Options{Version: "20.10.24", MinAPIVersion: "1.12", APIVersion: "1.41"}
	Engine28 = Options{Version: "28.5.2", MinAPIVersion: "1.24", APIVersion: "1.51"}
	Engine29 = Options{Version: "29.0.0", MinAPIVersion: "1.40", APIVersion: "1.55"}
)

// A dialect is what differs between releases of Docker, whichever API version the client asks for.
// What depends on the client's version is decided where it applies, with [call.before].
type dialect struct {
	// Formats of error messages. Each is given the same arguments in every release, and picks those that it shows.
	emptyConfig, noStream string
	invalidFilter         string // the key
	stopped, paused       string // the container's ID
	cannotKill            string // the name in the request, the cause
	invalidSignal         string // the name in the request, the signal
	removeRunning         string // the name in the request, the container's ID
	removePaused          string // likewise
	imageInUse            string // the name in the request, its tag, the container's ID, the image's ID

	engine20 bool // it has the other habits of that release, each of which is explained where it is used
}

// dialectOf returns the dialect of an engine whose newest API version is the given one. The releases between
// 20 and 28 have not been compared, and are imitated as 28.
func dialectOf(apiVersion string) *dialect {
	d := &dialect{
		emptyConfig:   "config cannot be empty in order to create a container",
		noStream:      "Bad parameters: you must choose at least one stream",
		invalidFilter: "invalid filter '%s'",
		stopped:       "container %s is not running",
		paused:        "Container %s is already paused",
		cannotKill:    "cannot kill container: %s: %v",
		invalidSignal: "cannot kill container: %s: invalid signal: %s",
		removeRunning: "cannot remove container %[1]q: container is running: " +
			"stop the container before removing or force remove",
		removePaused: "cannot remove container %[1]q: container is paused and must be unpaused first",
		imageInUse: "conflict: unable to remove repository reference %[1]q (must force) - " +
			"container %[3]s is using its referenced image %[4]s",
	}
	switch {
	case versions.LessThan(apiVersion, "1.42"):
		d.engine20 = true
		d.emptyConfig = "Config cannot be empty in order to create a container"
		d.invalidFilter = "Invalid filter '%s'"
		d.stopped = "Container %s is not running"
		d.cannotKill = "Cannot kill container: %s: %v"
		d.invalidSignal = "Invalid signal: %[2]s"
		d.removeRunning = "You cannot remove a running container %[2]s. " +
			"Stop the container before attempting removal or force remove"
		d.removePaused = "You cannot remove a paused container %[2]s. " +
			"Unpause and then stop the container before attempting removal or force remove"
	case versions.GreaterThanOrEqualTo(apiVersion, "1.52"):
		d.noStream = "must specify at least one of 'stdout' or 'stderr'"
		d.paused = "container %s is already paused"
		d.imageInUse = "conflict: unable to delete %[2]s (must be forced) - " +
			"container %[3]s is using its referenced image %[4]s"
	}
	return d
}

func (d *dialect) notRunning(ctr *storedContainer) error {
	return refuse(http.StatusConflict, d.stopped, ctr.id)
}
