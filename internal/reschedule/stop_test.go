package reschedule

import (
	"testing"

	"github.com/tidwall/gjson"
)

func TestIgnoresTerm(t *testing.T) {
	const handler = `["8","0000000000004000","0000000000000000","S","do_epoll_wait"]`
	for name, tc := range map[string]struct {
		processes string
		want      bool
	}{
		"a script":                       {`[["7","0000000000010002","0000000000000000","S","do_wait"],` + handler + `]`, true},
		"a busy job":                     {`[["7","0000000000000002","0000000000000000","R","-"]]`, true},
		"a handler":                      {`[["7","0000000000004002","0000000000000000","S","do_wait"]]`, false},
		"a signalfd":                     {`[["7","0000000000000000","0000000000004000","S","do_epoll_wait"]]`, false},
		"an init":                        {`[["7","0000000000000000","0000000000000000","S","do_sigtimedwait.isra.0"]]`, false},
		"an init that has just woken":    {`[["7","0000000000000000","0000000000000000","R","-"],` + handler + `]`, false},
		"a kernel with no wait channels": {`[["7","0000000000000000","0000000000000000","S","-"]]`, false},
		"another ps":                     {`[["7","root","0:00","sleep"]]`, false},
		"no process":                     {`[]`, false},
	} {
		if got := ignoresTerm(gjson.Parse(tc.processes).Array(), "7"); got != tc.want {
			t.Errorf("%s: %t, want %t", name, got, tc.want)
		}
	}
}
