package cli

import (
	"os"
	"path/filepath"
	"testing"
)

func TestListNamesTheBadLineOfAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "engines")
	if err := os.WriteFile(path, []byte("a:2375\n\n# retired\nb:port\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	start(t, "list", "--timeout", "1h", "file://"+path).wantFailure(t, "engines, line 4")
}
