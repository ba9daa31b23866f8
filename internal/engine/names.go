package engine

import (
	"crypto/rand"
	"encoding/hex"
	"strings"
	"unique"

	"github.com/tidwall/gjson"
)

// Kind says whether something is a volume or a network.
type Kind string

// The kinds are spelled as the types of their events.
const (
	Volume  Kind = "volume"
	Network Kind = "network"
)

// StringMap decodes a JSON object of strings. Anything else gives an empty map.
func StringMap(object gjson.Result) map[string]string {
	decoded := map[string]string{}
	if object.IsObject() {
		for key, value := range object.ForEach {
			decoded[unique.Make(key.Str).Value()] = strings.Clone(value.Str)
		}
	}
	return decoded
}

// RandomID returns an ID of the kind that engines give out.
func RandomID() string {
	var id [32]byte
	_, _ = rand.Read(id[:]) // documented never to fail
	return hex.EncodeToString(id[:])
}

// IDLength is the number of hexadecimal digits in an ID.
const IDLength = 64

// IsID reports whether text has the form of the IDs that engines give out.
func IsID(text string) bool {
	return len(text) == IDLength && strings.Trim(text, "0123456789abcdef") == ""
}

// IsFabricNetwork reports whether swarm mode makes a network of this name for itself.
func IsFabricNetwork(name string) bool { return name == "ingress" || name == "docker_gwbridge" }

// IsPredefinedNetwork reports whether every engine has a network of this name.
func IsPredefinedNetwork(name string) bool {
	return name == "bridge" || name == "host" || name == "none" || name == "default"
}
