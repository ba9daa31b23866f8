package present

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/view/passport"
)

func pastWith(exit *passport.Exit) *passport.Past {
	return &passport.Past{
		ID: public, Created: time.Unix(100, 5).UTC(), Exit: exit,
		Host: map[string]json.RawMessage{"NetworkMode": json.RawMessage(`"back"`), "Binds": json.RawMessage("null")},
	}
}

func TestCopyIsShownWithTheSettingsOfItsOriginal(t *testing.T) {
	const host = `"HostConfig":{"NetworkMode":"other","Binds":["v:/v"],"Newer":1}`
	summary := PastSummary(gjson.Parse(`{"Created":900,`+host+`}`), pastWith(nil))
	inspect := PastInspect(gjson.Parse(`{"Created":"later","Config":{},`+host+`}`), pastWith(nil))
	for _, tc := range []struct {
		document   gjson.Result
		path, want string
	}{
		{summary, "[Created,HostConfig.NetworkMode]", `[100,"back"]`},
		{inspect, "Created", `"1970-01-01T00:01:40.000000005Z"`},
		{inspect, "HostConfig.[NetworkMode,Binds,Newer]", `["back",null,1]`},
	} {
		if got := tc.document.Get(tc.path).Raw; got != tc.want {
			t.Errorf("%s is %s, want %s", tc.path, got, tc.want)
		}
	}
}

func TestCopyShowsTheExitOfItsOriginalUntilItStarts(t *testing.T) {
	exit := &passport.Exit{ExitCode: 3, Error: "old", OOMKilled: true, FinishedAt: time.Unix(0, 0).UTC()}
	for _, tc := range []struct {
		name        string
		exit        *passport.Exit
		state, want string
	}{
		{"it has never run", nil, `"Status":"created","ExitCode":0`, `["created",0]`},
		{"it has run", exit, `"Status":"created","ExitCode":0`, `["exited",3,"old",true,"1970-01-01T00:00:00Z"]`},
		{
			"a start has failed since", exit, `"Status":"created","ExitCode":128,"Error":"new"`,
			`["exited",128,"new",true,"1970-01-01T00:00:00Z"]`,
		},
		{"it runs", exit, `"Status":"running","ExitCode":0`, `["running",0]`},
		{"it has run again", exit, `"Status":"exited","ExitCode":0`, `["exited",0]`},
	} {
		shown := PastInspect(gjson.Parse(`{"State":{`+tc.state+`}}`), pastWith(tc.exit))
		if got := shown.Get("State.[Status,ExitCode,Error,OOMKilled,FinishedAt]").Raw; got != tc.want {
			t.Errorf("%s: got %s, want %s", tc.name, got, tc.want)
		}
	}
}

func TestEndpointsOfACopyHaveItsPublicShortIDOnce(t *testing.T) {
	engines, clients := `"`+local[:12]+`"`, `"`+public[:12]+`"`
	for endpoint, want := range map[string]string{
		`{"Aliases":["db",` + engines + `]}`:             `{"Aliases":["db",` + clients + `]}`,
		`{"DNSNames":[` + engines + `,` + clients + `]}`: `{"DNSNames":[` + clients + `]}`,
		`{"Aliases":null}`:                               `{"Aliases":null}`,
	} {
		answer := gjson.Parse(`{"Id":"` + local + `","NetworkSettings":{"Networks":{"a.b":` + endpoint + `}}}`)
		if got := PastInspect(answer, pastWith(nil)).Get(`NetworkSettings.Networks.a\.b`).Raw; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
