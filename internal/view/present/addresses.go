package present

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// This file shows each client only those addresses of a container that do not lead it to another.

// Sight says what one client can reach of one container.
type Sight struct {
	// Answers reports whether a published port leads to the container at the address by which the client reached Shoal.
	Answers func(Port) bool
	// Misleads reports whether the container's addresses on a network would lead the client somewhere else.
	Misleads func(Endpoint) bool
}

// Port is a published port.
type Port struct {
	Number uint16
	TCP    bool
}

// Endpoint is where a container is on one network.
type Endpoint struct {
	Network    string
	IPv4, IPv6 netip.Addr
}

// noAddress has the fields of an endpoint that tell its addresses, with the values that they have when there are none.
var noAddress = [...]struct{ key, value string }{
	{"Gateway", `""`},
	{"IPAddress", `""`},
	{"IPPrefixLen", "0"},
	{"IPv6Gateway", `""`},
	{"GlobalIPv6Address", `""`},
	{"GlobalIPv6PrefixLen", "0"},
}

func endpointOf(network string, settings gjson.Result) (e Endpoint, hasAddress bool) {
	e.Network = network
	if ip := settings.Get("IPAddress").Str; ip != "" {
		e.IPv4, _ = netip.ParseAddr(ip)
	}
	if ip := settings.Get("GlobalIPv6Address").Str; ip != "" {
		e.IPv6, _ = netip.ParseAddr(ip)
	}
	return e, e.IPv4.IsValid() || e.IPv6.IsValid()
}

// editSettings edits the NetworkSettings of an inspect. Node is the address of the container's node.
func (s Sight) editSettings(settings *rawjson.Object, node netip.Addr) {
	if ports := settings.Get("Ports"); ports.IsObject() {
		var members []string
		for private, bindings := range ports.ForEach {
			if bindings.IsArray() {
				bindings.Raw = reachable(bindings.Array(), "HostIp", node, func(binding gjson.Result) bool {
					return s.Answers(Port{uint16(binding.Get("HostPort").Uint()), strings.HasSuffix(private.Str, "/tcp")})
				})
			}
			members = append(members, private.Raw+":"+bindings.Raw)
		}
		settings.Set("Ports", "{"+strings.Join(members, ",")+"}")
	}
	for name, described := range settings.Get("Networks").ForEach {
		if e, hasAddress := endpointOf(name.Str, described); hasAddress && s.Misleads(e) {
			settings.Edit("Networks", func(networks *rawjson.Object) { networks.Edit(name.Str, clearAddresses) })
			if name.Str == "bridge" { // Before API 1.52, an inspect repeats that endpoint at the top.
				clearAddresses(settings)
			}
		}
	}
}

func clearAddresses(endpoint *rawjson.Object) {
	for _, field := range noAddress {
		if endpoint.Get(field.key).Exists() {
			endpoint.Set(field.key, field.value)
		}
	}
}

// Member returns an entry of the Containers in a network's inspect.
func (s Sight) Member(network string, member gjson.Result) string {
	v4, _ := netip.ParsePrefix(member.Get("IPv4Address").Str)
	v6, _ := netip.ParsePrefix(member.Get("IPv6Address").Str)
	if !s.Misleads(Endpoint{network, v4.Addr(), v6.Addr()}) {
		return member.Raw
	}
	entry := rawjson.From(member)
	entry.Set("IPv4Address", `""`)
	entry.Set("IPv6Address", `""`)
	return entry.String()
}

// Addresses says where in a container's summary the addresses are, so that a long list can be fitted to its client
// without parsing any JSON. It is nil for a summary that all clients get as it is.
type Addresses struct {
	endpoints []listedEndpoint
	// ports is the field Ports, which has the node's address in the place of each wildcard. enginesPorts is that field
	// as the engine gave it, and wildcards has the ports in which the two differ.
	ports        span
	enginesPorts string
	wildcards    []Port
	node         netip.Addr
}

type listedEndpoint struct {
	Endpoint
	fields [len(noAddress)]span
}

// A span is a value in a summary. The zero span is none.
type span struct{ from, to int32 }

func spanOf(value gjson.Result) span {
	return span{int32(value.Index), int32(value.Index + len(value.Raw))}
}

// FindAddresses reads a result of Summary. EnginesPorts is the field Ports of the entry from which that was made, if it
// is still known, and node is the address that was passed with it.
func FindAddresses(summary string, enginesPorts gjson.Result, node netip.Addr) *Addresses {
	var a Addresses
	for name, settings := range gjson.Get(summary, "NetworkSettings.Networks").ForEach {
		e, hasAddress := endpointOf(name.Str, settings)
		if !hasAddress {
			continue
		}
		listed := listedEndpoint{Endpoint: e}
		for i, field := range noAddress {
			if value := settings.Get(field.key); value.Exists() && value.Raw != field.value {
				listed.fields[i] = spanOf(value)
			}
		}
		a.endpoints = append(a.endpoints, listed)
	}
	for _, binding := range enginesPorts.Array() {
		if ours, _ := isWildcard(binding, "IP", node); ours {
			a.wildcards = append(a.wildcards, listedPort(binding))
		}
	}
	if len(a.wildcards) > 0 {
		a.ports, a.enginesPorts, a.node = spanOf(gjson.Get(summary, "Ports")), strings.Clone(enginesPorts.Raw), node
	}
	if len(a.endpoints)+len(a.wildcards) == 0 {
		return nil
	}
	return new(a)
}

func listedPort(binding gjson.Result) Port {
	return Port{uint16(binding.Get("PublicPort").Uint()), binding.Get("Type").Str == "tcp"}
}

// Append appends the members of the summary in which the addresses were found, without the braces.
func (a *Addresses) Append(dst []byte, summary string, s Sight) []byte {
	type replacement struct {
		span
		text string
	}
	replacements, next := make([]replacement, 0, 8), int32(len("{"))
	if a != nil {
		if ports := a.portsFor(s); ports != "" {
			replacements = append(replacements, replacement{a.ports, ports})
		}
		for i := range a.endpoints {
			if e := &a.endpoints[i]; s.Misleads(e.Endpoint) {
				for j, field := range e.fields {
					if field != (span{}) {
						replacements = append(replacements, replacement{field, noAddress[j].value})
					}
				}
			}
		}
		slices.SortFunc(replacements, func(x, y replacement) int { return int(x.from - y.from) })
	}
	for _, r := range replacements {
		dst, next = append(append(dst, summary[next:r.from]...), r.text...), r.to
	}
	return append(dst, summary[next:len(summary)-len("}")]...)
}

// portsFor returns the field Ports for a client, or "" if the summary's is right.
func (a *Addresses) portsFor(s Sight) string {
	answering := 0
	for _, port := range a.wildcards {
		if s.Answers(port) {
			answering++
		}
	}
	switch answering {
	case 0:
		return ""
	case len(a.wildcards):
		return a.enginesPorts
	}
	answers := func(binding gjson.Result) bool { return s.Answers(listedPort(binding)) }
	return reachable(gjson.Parse(a.enginesPorts).Array(), "IP", a.node, answers)
}

// reachable encodes port bindings with the node's IP in place of a wildcard, unless the binding answers at the address
// that the client would take a wildcard for. An engine lists a wildcard once for each IP family, and the twin of the
// family that the node's IP does not belong to is then dropped.
func reachable(bindings []gjson.Result, ipKey string, node netip.Addr, answers func(binding gjson.Result) bool) string {
	privateOf := func(binding gjson.Result) [2]string {
		return [2]string{binding.Get("PrivatePort").Raw, binding.Get("Type").Raw}
	}
	hasTwin := map[[2]string]bool{}
	for _, binding := range bindings {
		if ours, _ := isWildcard(binding, ipKey, node); ours {
			hasTwin[privateOf(binding)] = true
		}
	}
	var encoded []string
	for _, binding := range bindings {
		switch ours, other := isWildcard(binding, ipKey, node); {
		case !ours && (!other || !hasTwin[privateOf(binding)]), answers(binding):
			encoded = append(encoded, binding.Raw)
		case ours:
			patched := rawjson.From(binding)
			patched.Set(ipKey, rawjson.Encode(node))
			encoded = append(encoded, patched.String())
		}
	}
	return rawjson.Array(encoded)
}

// isWildcard reports whether a binding is to all addresses of the node's IP family, or to all of the other family.
func isWildcard(binding gjson.Result, ipKey string, node netip.Addr) (ours, other bool) {
	field := binding.Get(ipKey)
	ip, err := netip.ParseAddr(field.Str)
	if err != nil {
		return field.Exists() && field.Str == "" && ipKey == "HostIp", false
	}
	return ip.IsUnspecified() && ip.Is4() == node.Is4(), ip.IsUnspecified() && ip.Is4() != node.Is4()
}
