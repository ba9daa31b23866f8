package raftlog

import (
	"regexp"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/sirupsen/logrus"
)

func newRaftLogger(log logrus.FieldLogger) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Name: "raft", Level: hclog.Info, DisableTime: true, Output: logWriter{log}})
}

// aboutPeer matches what Raft says many times a second while another manager is away.
var aboutPeer = regexp.MustCompile(`failed to (heartbeat|appendEntries|pipeline|start pipeline|make request|` +
	`decode incoming|accept conn|flush response|send snapshot|install snapshot)|peer has newer term`)

// logWriter passes on Raft's errors as errors, and the rest as debugging: Raft
// warns of routine events, such as the election at every start.
type logWriter struct{ log logrus.FieldLogger }

func (l logWriter) Write(line []byte) (int, error) {
	level, text, _ := strings.Cut(string(line), " ")
	if text = strings.TrimSpace(text); level == "[ERROR]" && !aboutPeer.MatchString(text) {
		l.log.Error(text)
	} else {
		l.log.Debug(text)
	}
	return len(line), nil
}
