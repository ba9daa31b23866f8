package discovery

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/hashicorp/memberlist"
)

// checkEngines holds what a list or a file gave to the limit, and to being its own spelling.
func checkEngines(t *testing.T, entries []Entry) {
	t.Helper()
	if len(entries) > maxEngines {
		t.Fatalf("got %d engines", len(entries))
	}
	var again engineSet
	for _, entry := range entries {
		must(t, again.addList(entry.Addr))
	}
	if !slices.Equal(again.entries, entries) {
		t.Fatalf("%v read again is %v", entries, again.entries)
	}
}

func FuzzParse(f *testing.F) {
	for _, url := range []string{
		"10.0.0.1:2375", "nodes://a:1, A:01,,[::ffff:10.0.0.1]:2", "web[08:10]:2375", "10.0.0.1:[1:3]", "[fe80::1%eth0]:1",
		"[fe80::1%a b]:1", "a[3:1]:1", "a[0:99999999999999999999]:1",
		"file:///etc/engines", "file://", "gossip://token@a", "zk://a",
	} {
		f.Add(url)
	}
	f.Fuzz(func(t *testing.T, url string) {
		source, err := Parse(url, time.Second, nil)
		if (source == nil) == (err == nil) {
			t.Fatalf("got %v and %v", source, err)
		}
		switch source := source.(type) {
		case nodes:
			checkEngines(t, source)
		case *file:
			if source.path == "" || !strings.Contains(url, "://"+source.path) {
				t.Fatalf("the path is %q", source.path)
			}
		}
	})
}

func FuzzFileText(f *testing.F) {
	for _, text := range []string{
		"", "a:1\r\nb:2 # extra\rc[1:3]:4", "\uFEFFa:1,b:2\n#", "\xff\xfea\x00:\x001\x00\n", "a:1\nb",
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, err := new(file).parse(data)
		if err != nil {
			return
		}
		checkEngines(t, entries)
		if utf8.Valid(data) {
			wide, _ := binary.Append(nil, binary.BigEndian, utf16.Encode([]rune("\uFEFF"+string(data))))
			if again, err := new(file).parse(wide); err != nil || !slices.Equal(again, entries) {
				t.Fatalf("in UTF-16 it gives %v and %v, want %v", again, err, entries)
			}
		}
	})
}

func FuzzGossipURL(f *testing.F) {
	for _, url := range []string{
		"gossip://T0-_=@a", " GOSSIP://t@A:1,::1,[::1],a:01/", "gossip://t@fe80::1%a/,b",
		"gossip://t@a@b", "gossip://@", "t@a",
	} {
		f.Add(url)
	}
	f.Fuzz(func(t *testing.T, url string) {
		const marker = "c2VjcmV0"
		_, _, err := ParseGossipURL(strings.Replace(url, "@", marker+"@", 1))
		if err != nil && strings.Contains(err.Error(), marker) {
			t.Fatalf("the error repeats the token: %v", err)
		}
		token, seeds, err := ParseGossipURL(url)
		if err != nil {
			return
		}
		sameToken, sameSeeds, err := ParseGossipURL(GossipURL(token, seeds))
		if err != nil || sameToken != token || !slices.Equal(sameSeeds, seeds) || len(seeds) > maxSeeds {
			t.Fatalf("%q and %q read again are %q and %q, with %v", token, seeds, sameToken, sameSeeds, err)
		}
	})
}

// Whatever is changed of a member, it is no longer admitted.
func FuzzMember(f *testing.F) {
	addr := netip.MustParseAddrPort("10.0.0.1:7950")
	signed := newMember(card{Version: ProtocolVersion, Engine: true, TLSPort: 7951}, keyOf("a"), addr)
	for _, meta := range []string{signed.meta, signed.meta + "more", signed.meta[:60], "\x02", ""} {
		f.Add([]byte(meta), signed.addr.Addr().AsSlice(), signed.addr.Port())
	}
	f.Fuzz(func(t *testing.T, meta, ip []byte, port uint16) {
		node := nodeOf(signed)
		node.Meta, node.Addr, node.Port = meta, ip, port
		m, err := readMember(node)
		if err != nil {
			return
		}
		if _, err := netip.ParseAddrPort(m.entry().Addr); err != nil || len(m.meta) > memberlist.MetaMaxSize {
			t.Fatalf("read %+v", m)
		}
		node.Name = m.name()
		if err := newRoster(nil).NotifyAlive(node); (err == nil) != (m == signed) {
			t.Fatalf("admitting %+v gives %v", m, err)
		}
	})
}

func FuzzPeersFile(f *testing.F) {
	const one = `{"id":"a","addr":"10.0.0.1:7950","manager":true}`
	for _, text := range []string{
		"[" + one + "]", "[" + strings.Repeat(one+",", 40) + "null]", `[{},{"addr":"[::1%a]:0"}]`, "null", "[" + one,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		peers, _ := parsePeers(data)
		if len(peers) > maxRemembered || slices.ContainsFunc(peers, func(p peer) bool { return !p.Addr.IsValid() }) {
			t.Fatalf("read %v", peers)
		}
		saved, err := json.Marshal(peers)
		must(t, err)
		if again, err := parsePeers(saved); err != nil || !slices.Equal(again, peers) {
			t.Fatalf("%v read again is %v, with %v", peers, again, err)
		}
	})
}

// A frame is passed on as it was sent or not at all, and no part of a message passes for one.
func FuzzWire(f *testing.F) {
	for _, plain := range malformed {
		f.Add(plain)
	}
	f.Add(listOf(record("Name", text("a"), "Vsn", text("\x01\x05\x02\x00\x00\x00"))))
	f.Add("\x07\x02\x00\x02\x00\x02\x00\x80\x0b\x80")
	s := newSealer(unpadded)
	f.Fuzz(func(t *testing.T, plain string) {
		sent := s.frame(plain)
		cut := []byte(plain[:max(0, len(plain)-1)])
		frame, _, err := s.readFrame(bytes.NewReader(sent))
		if _, cutPasses := readStreamMessage(cut); err == nil && (!bytes.Equal(frame, sent) || cutPasses) {
			t.Fatal("the frame has changed, or passes without its end")
		}
		_, err = s.checkPacket(s.packet(plain))
		if _, cutPasses := readPacket(cut); err == nil && cutPasses {
			t.Fatal("the packet passes without its end")
		}
	})
}

// These are too long for a fuzzer to come upon.
func TestLimitsOfTheParsers(t *testing.T) {
	_, err := Parse(strings.Repeat("a", 1<<20)+"[0:65535]:1", time.Second, nil)
	wantError(t, err, "longer than 300")
	_, err = Parse(strings.Repeat("a[1:1000]:1,", 1<<16), time.Second, nil)
	wantError(t, err, "limit of 65536")
	_, _, err = ParseGossipURL(GossipURL("token", slices.Repeat([]string{"a"}, maxSeeds+1)))
	wantError(t, err, "more than 1024")

	path := filepath.Join(t.TempDir(), "engines")
	must(t, os.WriteFile(path, make([]byte, maxFileSize+1), 0o600))
	_, err = (&file{path: path}).read()
	wantError(t, err, "larger than 16 MiB")
}
