package simengine

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// logTime is RFC 3339 with a fixed width.
const logTime = "2006-01-02T15:04:05.000000000Z07:00 "

func (s *streamer) logs(c *call) error {
	if !c.flag("stdout") && !c.flag("stderr") {
		return refuse(http.StatusBadRequest, "%s", c.dialect.noStream)
	}
	since, err := parseTimestamp(c.query.Get("since"))
	if err != nil {
		return err
	}
	until := (*storedContainer).now
	if c.flag("follow") {
		until = (*storedContainer).notRunning
	}
	w, err := s.watch(c.name, until)
	if err != nil {
		return err
	}
	if w.ctr.host.LogConfig.Type == "none" {
		return refuse(http.StatusNotImplemented, "configured logging driver does not support reading")
	}
	if tail, err := strconv.Atoi(c.query.Get("tail")); err == nil && tail >= 0 {
		w.next = max(0, w.next-tail)
	} else {
		w.next = 0
	}
	tty := w.ctr.config.Tty
	if c.dialect.engine20 { // which does not say what type the logs have
		c.beginStream()
	} else {
		c.beginStream(streamType(c, tty))
	}
	w.follow(c.ctx, func(out chunk) {
		if out.at.Before(since) || !c.flag(streamParameter[out.stream]) {
			return
		}
		var line []byte
		if c.flag("timestamps") {
			line = out.at.AppendFormat(line, logTime)
		}
		if c.flag("details") {
			line = append(line, w.ctr.logDetails()+" "...)
		}
		_, _ = framed(c, out.stream, tty).Write(append(line, out.data...))
	})
	return nil
}

// logDetails returns the labels that the log option "labels" names.
func (ctr *storedContainer) logDetails() string {
	details := url.Values{}
	for key := range strings.SplitSeq(ctr.host.LogConfig.Config["labels"], ",") {
		if value, ok := ctr.config.Labels[key]; ok {
			details.Set(key, value)
		}
	}
	return strings.ReplaceAll(details.Encode(), "&", ",")
}
