package engine

import "github.com/docker/docker/api/types/versions"

// Every manager serves the Engine API versions from MinAPIVersion to MaxAPIVersion, whatever its engines have, and
// takes no engine that ends before them. Shoal's own calls are at MaxAPIVersion, the last before 1.52 reshaped
// events, inspect and disk usage, so that engines old and new give it answers of one shape.
const (
	MinAPIVersion = "1.40"
	MaxAPIVersion = "1.51"
)

// KnownAPI has the versions whose shapes Shoal knows. It serves no others, whatever its engines have.
var KnownAPI = APIRange{Min: "1.24", Max: "1.55"}

// APIRange is a span of API versions.
type APIRange struct{ Min, Max string }

// Nearest returns the version in the range that is closest to want.
func (r APIRange) Nearest(want string) string {
	switch {
	case versions.GreaterThan(want, r.Max):
		return r.Max
	case versions.LessThan(want, r.Min):
		return r.Min
	}
	return want
}

// Contains reports whether version is in the range.
func (r APIRange) Contains(version string) bool { return r.Nearest(version) == version }

// Has reports whether the engine has the features of version.
func (r APIRange) Has(version string) bool { return versions.GreaterThanOrEqualTo(r.Max, version) }
