package cli

import (
	"strings"
	"unsafe"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// hideTokens takes the tokens out of the command line that ps shows to every user of the
// machine. The strings of os.Args are the very memory from which the kernel reads that line,
// and Go has no safe way to write to it. So each argument with a token is replaced by a copy,
// and its old bytes are overwritten.
func hideTokens(args []string) {
	for i, arg := range args {
		if redacted := identity.Redact([]byte(arg)); string(redacted) != arg {
			args[i] = strings.Clone(arg)
			shown := unsafe.Slice(unsafe.StringData(arg), len(arg))
			clear(shown)
			copy(shown, redacted)
		}
	}
}
