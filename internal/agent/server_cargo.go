package agent

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cluster/shoal/internal/agent/cargo"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

// maxSecret is more than the length of a ticket's secret.
const maxSecret = 128

var errCannotCarry = errors.New("it takes no part in moves: that needs Linux, a data folder and an engine on its host")

func (s *Server) carries() bool {
	return runtime.GOOS == "linux" && s.hasLocalEngine() && s.config.LogsFolder != ""
}

// SweepLogs removes the logs that are kept for containers which have gone, until ctx ends.
func (s *Server) SweepLogs(ctx context.Context) error {
	s.hold.Sweep(ctx)
	return nil
}

// cargoRoute returns the handler of a route that answers with reports. The work may count its progress in bytes.
func cargoRoute[Question, Answer any](
	s *Server, work func(ctx context.Context, question Question, bytes *atomic.Int64) (Answer, error),
) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		question, ok := readQuestion[Question](w, r)
		if !ok {
			return
		}
		if !s.carries() {
			writeJSON(w, report[Answer]{Failure: failureOf(errCannotCarry)})
			return
		}
		var bytes atomic.Int64
		last := make(chan report[Answer])
		go func() {
			if answer, err := work(r.Context(), question, &bytes); err != nil {
				last <- report[Answer]{Bytes: bytes.Load(), Failure: failureOf(err)}
			} else {
				last <- report[Answer]{Bytes: bytes.Load(), Answer: &answer}
			}
		}()
		reports := json.NewEncoder(serve.Flushing(w)) // A write that fails ends the request's context, and so the work.
		for beats := time.Tick(beatInterval); ; {
			select {
			case <-beats:
				_ = reports.Encode(report[Answer]{Bytes: bytes.Load()})
			case result := <-last:
				_ = reports.Encode(result)
				return
			}
		}
	}
}

func (s *Server) weigh(ctx context.Context, question weighQuestion, _ *atomic.Int64) (Weight, error) {
	return s.hold.Weigh(ctx, question.Cargo, question.Limit)
}

func (s *Server) issueTicket(_ context.Context, question ticketQuestion, _ *atomic.Int64) (string, error) {
	return s.tickets.issue(question, time.Now())
}

// fetch is the target's end of cargoProtocol. It sends the ticket as its only part, and then reads the cargo's.
func (s *Server) fetch(ctx context.Context, question fetchQuestion, bytes *atomic.Int64) (digest string, err error) {
	from := question.From
	blameSource := func(err error) error {
		if isAlert(err, alertBadCertificate) {
			err = errNoTicket
		}
		return fault.Also(explain(from.Addr, err), ErrSource)
	}
	conn, err := dialNode(ctx, from.ID, from.Addr, cargoProtocol, []tls.Certificate{s.cert})
	if err != nil {
		return "", blameSource(err)
	}
	source, done := openLink(ctx, tunnel.Batch(conn), s.silence, bytes)
	defer done()
	_, _ = io.WriteString(sender{source}, question.Ticket)
	_ = sender{source}.EndPart() // If this fails, the read finds the source's alert, which says why.

	digest, err = s.hold.Receive(ctx, question.Into, question.Move, receiver{source})
	if err != nil && source.err != nil && ctx.Err() == nil {
		err = blameSource(source.err)
	}
	return digest, err
}

// sendCargo is the source's end of cargoProtocol.
func (s *Server) sendCargo(ctx context.Context, conn *tls.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	target, done := openLink(ctx, tunnel.Batch(conn), s.silence, new(atomic.Int64))
	defer done()
	secret, err := io.ReadAll(io.LimitReader(receiver{target}, maxSecret))
	if err != nil || (receiver{target}).EndPart() != nil {
		return
	}
	// Only beats follow, until the target hangs up. To close before that could reset the connection, and lose its end.
	var listening sync.WaitGroup
	defer listening.Wait()
	listening.Go(func() {
		_ = receiver{target}.EndPart()
		cancel()
	})

	node := identity.PeerOf(conn.ConnectionState().PeerCertificates[0]).ID
	granted, err := s.tickets.redeem(string(secret), node, time.Now())
	if err == nil {
		err = s.hold.Send(ctx, granted.Cargo, granted.SkipLogs, sender{target})
	}
	if err != nil {
		sender{target}.fail(err)
	}
}

// serveLogs answers as the engine would if the kept logs were the beginning of the container's own.
func (s *Server) serveLogs(w http.ResponseWriter, r *http.Request) {
	question, ok := readQuestion[cargo.LogsQuestion](w, r)
	if !ok {
		return
	}
	own, err := s.hold.OwnLogs(r.Context(), question)
	if err != nil {
		writeJSON(w, failureOf(err))
		return
	}
	defer own.Body.Close()
	w.Header()["Content-Type"] = nil // An old engine sends none, and net/http must not guess one.
	maps.Copy(w.Header(), own.Header)
	w.Header().Del("Content-Length")
	w.Header().Set(relayedHeader, "1")
	w.WriteHeader(own.StatusCode)
	out := serve.Flushing(w)
	if _, err = out.Write(nil); err == nil && own.StatusCode == http.StatusOK {
		err = s.hold.WriteKeptLogs(r.Context(), question, out)
	}
	if err == nil {
		_, err = io.Copy(out, own.Body)
	}
	if err != nil {
		panic(http.ErrAbortHandler) // Logs that are cut off must not look complete.
	}
}
