package present

import (
	"encoding/json"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stringid"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/view/passport"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// This file shows the copy that a move has made as the container that it is.

// PastSummary returns an engine's list entry of a copy as if the container had never moved. It keeps the engine's ID.
func PastSummary(summary gjson.Result, past *passport.Past) gjson.Result {
	entry := rawjson.From(summary)
	entry.Set("Created", rawjson.Encode(past.Created.Unix()))
	restoreModes(&entry, past)
	if past.Exit != nil && summary.Get("State").Str == container.StateCreated {
		editEndpoints(&entry, func(name string, endpoint *rawjson.Object) {
			fillIn(endpoint, passport.Endpoint{NetworkID: past.Endpoints[name].NetworkID})
		})
	}
	if mode, differs := past.Host["NetworkMode"]; differs {
		entry.Edit("HostConfig", func(host *rawjson.Object) { host.Set("NetworkMode", string(mode)) })
	}
	return gjson.Parse(entry.String())
}

// PastInspect is PastSummary for the answer to an inspect.
func PastInspect(answer gjson.Result, past *passport.Past) gjson.Result {
	document := rawjson.From(answer)
	if failed := past.FailedStart; failed != nil && answer.Get("State.Status").Str == container.StateCreated &&
		answer.Get("State.ExitCode").Int() == 0 {
		document.Edit("State", func(state *rawjson.Object) {
			state.Set("ExitCode", rawjson.Encode(failed.ExitCode))
			state.Set("Error", rawjson.Encode(failed.Error))
		})
	}
	document.Set("Created", rawjson.Encode(past.Created))
	document.Edit("HostConfig", func(host *rawjson.Object) {
		for key, value := range past.Host {
			host.Set(key, string(value))
		}
	})
	restoreModes(&document, past)
	local, public := stringid.TruncateID(answer.Get("Id").Str), stringid.TruncateID(past.ID)
	if answer.Get("Config.Hostname").Str == local { // One that shares a namespace cannot be given a host name.
		document.Edit("Config", func(config *rawjson.Object) { config.Set("Hostname", rawjson.Encode(public)) })
	}
	editEndpoints(&document, func(_ string, endpoint *rawjson.Object) { restoreShortID(endpoint, local, public) })
	if past.Exit != nil && answer.Get("State.Status").Str == container.StateCreated {
		document.Edit("State", func(state *rawjson.Object) { restoreExit(state, *past.Exit) })
		document.Set("RestartCount", rawjson.Encode(past.Restarts))
		editEndpoints(&document, func(name string, endpoint *rawjson.Object) { fillIn(endpoint, past.Endpoints[name]) })
	}
	return gjson.Parse(document.String())
}

func restoreModes(description *rawjson.Object, past *passport.Past) {
	if len(past.Modes) == 0 {
		return
	}
	editMounts(description, func(mount *rawjson.Object) {
		if mode, differs := past.Modes[mount.Get("Destination").Str]; differs {
			mount.Set("Mode", rawjson.Encode(mode))
		}
	})
}

func editEndpoints(description *rawjson.Object, edit func(network string, endpoint *rawjson.Object)) {
	description.Edit("NetworkSettings", func(settings *rawjson.Object) {
		for name := range settings.Get("Networks").ForEach {
			settings.Edit("Networks", func(networks *rawjson.Object) {
				networks.Edit(name.Str, func(endpoint *rawjson.Object) { edit(name.Str, endpoint) })
			})
		}
	})
}

// fillIn leaves alone what an endpoint has got from a connect since the move.
func fillIn(endpoint *rawjson.Object, was passport.Endpoint) {
	for key, value := range gjson.Parse(rawjson.Encode(was)).ForEach {
		if endpoint.Get(key.Str).String() == "" {
			endpoint.Set(key.Str, value.Raw)
		}
	}
}

// restoreExit is for a copy that has never started. A start that has failed since has the last word on why.
func restoreExit(state *rawjson.Object, exit passport.Exit) {
	if code := state.Get("ExitCode").Int(); code != 0 {
		exit.ExitCode, exit.Error = int(code), state.Get("Error").Str
	}
	state.Set("Status", rawjson.Encode(container.StateExited))
	for key, value := range gjson.Parse(rawjson.Encode(exit)).ForEach {
		state.Set(key.Str, value.Raw)
	}
}

// restoreShortID shows the public short ID just where the engine has added its own to an endpoint's names. A copy has
// the public one as an alias, so that it still resolves.
func restoreShortID(endpoint *rawjson.Object, local, public string) {
	for _, key := range []string{"Aliases", "DNSNames"} {
		var names, shown []string
		_ = json.Unmarshal([]byte(endpoint.Get(key).Raw), &names) // Older engines have no DNSNames.
		for _, name := range names {
			if name == local {
				shown = append(shown, public)
			} else if name != public {
				shown = append(shown, name)
			}
		}
		if len(names) > 0 {
			endpoint.Set(key, rawjson.Encode(shown))
		}
	}
}
