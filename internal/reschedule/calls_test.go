package reschedule

import (
	"fmt"
	"testing"

	"github.com/tidwall/gjson"
)

func TestIgnoresTerm(t *testing.T) {
	const none = "0000000000000000"
	first := func(caught, blocked, state, waitsIn string) string {
		return fmt.Sprintf(`["7",%q,%q,%q,%q]`, caught, blocked, state, waitsIn)
	}
	const handler = `,["8","0000000000004000","0000000000000000","S","do_epoll_wait"]`
	for name, tc := range map[string]struct {
		processes string
		want      bool
	}{
		"a script":                       {first("0000000000010002", none, "S", "do_wait") + handler, true},
		"a busy job":                     {first("0000000000000002", none, "R", "-"), true},
		"a handler":                      {first("0000000000004002", none, "S", "do_wait"), false},
		"a signalfd":                     {first(none, "0000000000004000", "S", "do_epoll_wait"), false},
		"an init":                        {first(none, none, "S", "do_sigtimedwait.isra.0"), false},
		"an init that has just woken":    {first(none, none, "R", "-") + handler, false},
		"a kernel with no wait channels": {first(none, none, "S", "-"), false},
		"another ps":                     {`["7","root","0:00","sleep"]`, false},
		"no process":                     {"", false},
	} {
		if got := ignoresTerm(gjson.Parse("["+tc.processes+"]").Array(), "7"); got != tc.want {
			t.Errorf("%s: %t, want %t", name, got, tc.want)
		}
	}
}
