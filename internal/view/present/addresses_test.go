package present

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/tidwall/gjson"
)

const (
	onBridge = `"Gateway":"172.17.0.1","IPAddress":"172.17.0.2","IPPrefixLen":16,` +
		`"IPv6Gateway":"fd00::1","GlobalIPv6Address":"fd00::2","GlobalIPv6PrefixLen":64`
	nowhere = `"Gateway":"","IPAddress":"","IPPrefixLen":0,"IPv6Gateway":"","GlobalIPv6Address":"","GlobalIPv6PrefixLen":0`
	onBack  = `"back":{"IPAddress":"10.48.0.2"}`
)

var nodeIP = netip.MustParseAddr("192.0.2.1")

func sightOf(misleading string, answering ...Port) Sight {
	return Sight{
		Answers:  func(port Port) bool { return slices.Contains(answering, port) },
		Misleads: func(e Endpoint) bool { return e.Network == misleading },
	}
}

func listedFor(s Sight, entry string) string {
	summary := Summary(gjson.Parse(entry), nil, nodeIP)
	return string(FindAddresses(summary, gjson.Get(entry, "Ports"), nodeIP).Append([]byte("{"), summary, s)) + "}"
}

func TestAnAddressThatMisleadsIsNotShown(t *testing.T) {
	const networks = `"Networks":{` + onBack + `,"bridge":{"MacAddress":"m",` + onBridge + `}}`
	const hidden = `{` + onBack + `,"bridge":{"MacAddress":"m",` + nowhere + `}}`
	const entry = `{"NetworkSettings":{` + networks + `}}`
	const answer = `{"NetworkSettings":{` + onBridge + `,` + networks + `}}`

	expectJSON(t, listedFor(sightOf("bridge"), entry), "NetworkSettings.Networks", hidden)
	expectJSON(t, listedFor(sightOf(""), entry), "NetworkSettings", `{`+networks+`}`)
	inspected := func(s Sight) string { return Inspect(gjson.Parse(answer), "", Node{}, s) }
	expectJSON(t, inspected(sightOf("bridge")), "NetworkSettings", `{`+nowhere+`,"Networks":`+hidden+`}`)
	expectJSON(t, inspected(sightOf("back")), "NetworkSettings.[IPAddress,Networks.back.IPAddress]", `["172.17.0.2",""]`)

	member := gjson.Parse(`{"Name":"web","IPv4Address":"172.17.0.2/16","IPv6Address":"fd00::2/64"}`)
	expectJSON(t, sightOf("bridge").Member("bridge", member), "@values", `["web","",""]`)
	expectJSON(t, sightOf("bridge").Member("back", member), "@this", member.Raw)
}

func TestAPortKeepsItsWildcardsWhereItAnswers(t *testing.T) {
	const entry = `{"NetworkSettings":{"Networks":{"bridge":{` + onBridge + `}}},"Ports":[` +
		`{"IP":"0.0.0.0","PrivatePort":53,"PublicPort":5353,"Type":"tcp"},` +
		`{"IP":"::","PrivatePort":53,"PublicPort":5353,"Type":"tcp"},` +
		`{"IP":"0.0.0.0","PrivatePort":53,"PublicPort":5353,"Type":"udp"}]}`
	const answer = `{"NetworkSettings":{"Ports":{"80/tcp":null,` +
		`"53/tcp":[{"HostIp":"0.0.0.0","HostPort":"5353"},{"HostIp":"::","HostPort":"5353"}],` +
		`"53/udp":[{"HostIp":"0.0.0.0","HostPort":"5353"}]}}}`
	tcp, udp := Port{5353, true}, Port{5353, false}
	for want, answering := range map[string][]Port{
		`["192.0.2.1","192.0.2.1"]`:    nil,
		`["0.0.0.0","::","192.0.2.1"]`: {tcp},
		`["0.0.0.0","::","0.0.0.0"]`:   {tcp, udp},
	} {
		s := sightOf("bridge", answering...)
		expectJSON(t, listedFor(s, entry), "Ports.#.IP", want)
		inspected := Inspect(gjson.Parse(answer), "", Node{IP: nodeIP.String()}, s)
		expectJSON(t, inspected, "NetworkSettings.Ports.@values.#.#.HostIp|@flatten", want)
	}
}
