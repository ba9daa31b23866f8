package remote

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	defaultHost    = "unix:///var/run/docker.sock"
	defaultSource  = "docker's default"
	defaultContext = "default" // stands for the variables, and is in no store
)

// find follows docker's order: the flag, DOCKER_HOST, DOCKER_CONTEXT, the current
// context, and the local engine's socket.
func find(host string) (endpoint, error) {
	if host != "" {
		return fromEnvironment(host, "-H"), nil
	}
	if host := os.Getenv("DOCKER_HOST"); host != "" {
		return fromEnvironment(host, "DOCKER_HOST"), nil
	}
	name, err := currentContext()
	if err != nil {
		return endpoint{}, err
	}
	if name == defaultContext {
		return fromEnvironment(defaultHost, defaultSource), nil
	}
	return fromContext(name)
}

func fromEnvironment(host, source string) endpoint {
	found := endpoint{host: host, source: source}
	if verify := os.Getenv("DOCKER_TLS_VERIFY") != ""; verify || os.Getenv("DOCKER_TLS") != "" {
		found.tls = &tlsFiles{dir: cmp.Or(os.Getenv("DOCKER_CERT_PATH"), configDir()), needCA: verify, skipVerify: !verify}
	}
	return found
}

func currentContext() (string, error) {
	if name := os.Getenv("DOCKER_CONTEXT"); name != "" {
		return name, nil
	}
	config, err := readJSON[struct{ CurrentContext string }](filepath.Join(configDir(), "config.json"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return cmp.Or(config.CurrentContext, defaultContext), nil
}

type contextMeta struct {
	Endpoints struct {
		Docker struct {
			Host          string
			SkipTLSVerify bool
		}
	}
}

func fromContext(name string) (endpoint, error) {
	store, id := filepath.Join(configDir(), "contexts"), fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	meta, err := readJSON[contextMeta](filepath.Join(store, "meta", id, "meta.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return endpoint{}, fmt.Errorf("there is no docker context %q in %s: see `docker context ls`", name, configDir())
	} else if err != nil {
		return endpoint{}, err
	}
	docker := meta.Endpoints.Docker
	found := endpoint{host: docker.Host, source: "docker context " + name}
	files := tlsFiles{dir: filepath.Join(store, "tls", id, "docker"), skipVerify: docker.SkipTLSVerify}
	if _, err := os.Stat(files.dir); !errors.Is(err, fs.ErrNotExist) || files.skipVerify {
		found.tls = &files
	}
	return found, nil
}

func configDir() string {
	home, _ := os.UserHomeDir() // without one, docker too finds nothing
	return cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker"))
}

// readJSON takes an empty file for an empty document, as docker does.
func readJSON[T any](path string) (T, error) {
	var value T
	data, err := os.ReadFile(path)
	if err != nil || len(data) == 0 {
		return value, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("read %s: %w", path, err)
	}
	return value, nil
}
