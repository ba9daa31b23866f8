package present

import (
	"encoding/json"
	"slices"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stringid"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/view/passport"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// This file shows the copy that a move has made as the container that it is.

// PastSummary returns an engine's list entry of a copy as if the container had never moved. It keeps the engine's ID.
func PastSummary(summary gjson.Result, past *passport.Past) gjson.Result {
	entry := rawjson.From(summary)
	entry.Set("Created", rawjson.Encode(past.Created.Unix()))
	restoreImageName(&entry, entry.Get("Labels").Get(gjson.Escape(label.Image)).Str)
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
	document.Edit("Config", func(config *rawjson.Object) {
		restoreImageName(config, config.Get("Labels").Get(gjson.Escape(label.Image)).Str)
		config.Edit("Labels", func(labels *rawjson.Object) { labels.Delete(label.Image) })
	})
	if past.Exit != nil && answer.Get("State.Status").Str == container.StateCreated {
		document.Edit("State", func(state *rawjson.Object) { restoreExit(state, *past.Exit) })
	}
	local, public := stringid.TruncateID(answer.Get("Id").Str), stringid.TruncateID(past.ID)
	document.Edit("NetworkSettings", func(settings *rawjson.Object) {
		settings.Edit("Networks", func(networks *rawjson.Object) {
			for name := range answer.Get("NetworkSettings.Networks").ForEach {
				networks.Edit(name.Str, func(endpoint *rawjson.Object) { restoreShortID(endpoint, local, public) })
			}
		})
	})
	return gjson.Parse(document.String())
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

// restoreShortID replaces the short ID that an engine adds to an endpoint's names. The public one is there already if
// it is the host name.
func restoreShortID(endpoint *rawjson.Object, local, public string) {
	for _, key := range []string{"Aliases", "DNSNames"} {
		var names []string
		_ = json.Unmarshal([]byte(endpoint.Get(key).Raw), &names) // Older engines have no DNSNames.
		if at := slices.Index(names, local); at >= 0 {
			if slices.Contains(names, public) {
				names = slices.Delete(names, at, at+1)
			} else {
				names[at] = public
			}
			endpoint.Set(key, rawjson.Encode(names))
		}
	}
}
