package lab

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Tool returns the path of something in the cache that scripts/setup fills, such as "bin/docker".
func Tool(name string) string {
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache"))
	return filepath.Join(cmp.Or(os.Getenv("SHOAL_TOOLS"), filepath.Join(cache, "shoal")), name)
}

// Check says why a lab of such hosts cannot run here, or returns nil.
func Check(specs ...HostSpec) error {
	if runtime.GOOS != "linux" {
		return errors.New("real engines need Linux")
	}
	if os.Geteuid() != 0 {
		return errors.New("real engines need root")
	}
	needed := []string{Tool("bin/busybox"), Tool("bin/docker")}
	for _, spec := range specs {
		needed = append(needed, spec.Engine.dockerd())
	}
	for _, path := range needed {
		if _, err := os.Stat(path); err != nil {
			return fmt.Errorf("real engines need %s, which scripts/setup fetches", path)
		}
	}
	probe := exec.Command("true")
	probe.SysProcAttr = newMachineAttr()
	if err := probe.Run(); err != nil {
		return fmt.Errorf("real engines need the right to make namespaces: %w", err)
	}
	return nil
}

// environ is this process's environment, less what would point a program at something outside the lab.
func (l *Lab) environ() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		family, _, _ := strings.Cut(name, "_")
		return strings.HasSuffix(name, "_PROXY") ||
			slices.Contains([]string{"BUILDX", "COMPOSE", "DOCKER", "OTEL", "SHOAL", "SWARM"}, family)
	})
	return append(env,
		"PATH="+Tool("bin")+":"+os.Getenv("PATH")+":/usr/sbin:/sbin",
		"DOCKER_CONFIG="+l.clientConfigDir())
}

func (l *Lab) clientConfigDir() string { return filepath.Join(l.Dir, "client") }

func (l *Lab) writeClientConfig() error {
	config, err := json.Marshal(map[string][]string{"cliPluginsExtraDirs": {Tool("cli-plugins")}})
	if err != nil {
		return err
	}
	if err := os.Mkdir(l.clientConfigDir(), 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(l.clientConfigDir(), "config.json"), config, 0o600)
}
