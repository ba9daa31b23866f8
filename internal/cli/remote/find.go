package remote

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/docker/cli/cli/context/docker"
	"github.com/docker/cli/cli/context/store"
)

const (
	defaultHost    = "unix:///var/run/docker.sock"
	defaultSource  = "docker's default"
	defaultContext = "default" // means docker's variables, and is not in the context store
)

// find follows docker's order: the flag, DOCKER_HOST, DOCKER_CONTEXT, the current context, and the local engine's
// socket. docker/cli has this order only in its package command, which brings gRPC and the OpenTelemetry exporters.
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
		dir := cmp.Or(os.Getenv("DOCKER_CERT_PATH"), configDir())
		found.tls = &tlsFiles{dir: dir, needCA: verify, skipVerify: !verify}
	}
	return found
}

// currentContext reads its one key of config.json itself. docker/cli's config.Load also decodes the registry
// passwords, fails if one is malformed, and needs the module of the credential helpers.
func currentContext() (string, error) {
	if name := os.Getenv("DOCKER_CONTEXT"); name != "" {
		return name, nil
	}
	path := filepath.Join(configDir(), "config.json")
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	var config struct{ CurrentContext string }
	if err := json.Unmarshal(data, &config); err != nil && len(data) > 0 { // docker accepts an empty file
		return "", fmt.Errorf("read %s: %w", path, err)
	}
	return cmp.Or(config.CurrentContext, defaultContext), nil
}

func fromContext(name string) (endpoint, error) {
	endpointType := store.EndpointTypeGetter(docker.DockerEndpoint, func() any { return new(docker.EndpointMeta) })
	contexts := store.New(filepath.Join(configDir(), "contexts"), store.NewConfig(nil, endpointType))
	metadata, err := contexts.GetMetadata(name)
	if errors.Is(err, fs.ErrNotExist) {
		return endpoint{}, fmt.Errorf("there is no docker context %q in %s: see `docker context ls`", name, configDir())
	} else if err != nil {
		return endpoint{}, err
	}
	target, err := docker.EndpointFromContext(metadata)
	if err != nil {
		return endpoint{}, fmt.Errorf("docker context %s: %w", name, err)
	}
	found := endpoint{host: target.Host, source: "docker context " + name}
	dir := filepath.Join(contexts.GetStorageInfo(name).TLSPath, docker.DockerEndpoint)
	if !isMissing(dir) || target.SkipTLSVerify {
		found.tls = &tlsFiles{dir: dir, skipVerify: target.SkipTLSVerify}
	}
	return found, nil
}

func configDir() string {
	home, _ := os.UserHomeDir() // without a home folder there is no configuration to find
	return cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker"))
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}
