package spec

import (
	"testing"

	"github.com/tidwall/gjson"
)

func TestWithNetworksOf(t *testing.T) {
	const onFront = `{"HostConfig":{"NetworkMode":"front"},` +
		`"NetworkingConfig":{"EndpointsConfig":{"front":{"MacAddress":"02:00:00:00:00:01"}}}}`
	for name, test := range map[string]struct{ request, networks, want string }{
		"unchanged": {`{"HostConfig":{"NetworkMode":"default"}}`, `{"bridge":{}}`, `["default"]`},
		"shared":    {`{"HostConfig":{"NetworkMode":"container:db"}}`, `{}`, `["container:db"]`},
		"connected": {
			onFront, `{"front":{},"back":{"Aliases":["db"]}}`,
			`["front",{"front":{"MacAddress":"02:00:00:00:00:01"},"back":{"Aliases":["db"]}}]`,
		},
		"exchanged": {`{}`, `{"back":{"Aliases":["db"]}}`, `["back",{"back":{"Aliases":["db"]}}]`},
		"left":      {onFront, `{}`, `["none",{}]`},
	} {
		revised := WithNetworksOf(test.request, gjson.Parse(`{"NetworkSettings":{"Networks":`+test.networks+`}}`))
		if got := gjson.Get(revised, "[HostConfig.NetworkMode,NetworkingConfig.EndpointsConfig]").Raw; got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
