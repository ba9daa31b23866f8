package peers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/errdefs/pkg/errhttp"
	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/identity"
)

const (
	enlistPath     = "/shoal/v1/managers/enlist"
	enlistInterval = 250 * time.Millisecond
	enlistTimeout  = 3 * time.Second
	// noPrimaryTimeout is how long a manager goes without a primary before it asks the others why, and logs the reason.
	noPrimaryTimeout = 5 * time.Second
	// diskCheckInterval is how often a manager that has peers checks that it can write to its disk.
	diskCheckInterval = 5 * time.Second
)

var (
	errNotCalled = errors.New("the primary knows of this manager but has not reached it: " +
		"check --advertise, --tls-port and the firewall")
	errBlank = errors.New("this manager has no store, and so no vote until a primary has added it: " +
		"if the others have no quorum without it, see `shoal recover --help`")
)

// KeepMembership keeps this manager in the Raft group until ctx ends. It asks the primary to make it
// a voter while it is not one, and reports to the primary if it can read a newer store format or if
// its disk fails. It returns an error if the manager is removed, or cannot apply the log.
func (h *Host) KeepMembership(ctx context.Context, name string, log logrus.FieldLogger) error {
	defer h.Link.transport.CloseIdleConnections()
	warning := rate.Sometimes{Interval: time.Minute}
	diskCheck := rate.Sometimes{Interval: diskCheckInterval}
	var diskErr error
	var accepted time.Time // when a primary first accepted this manager; it takes a moment to call back
	for tick := time.Tick(enlistInterval); ; {
		// A primary first completes its own removal.
		if h.Store.Managers.Dismissed(h.Store.Raft.ID()) && h.Store.Raft.Term() == nil {
			return ErrRemoved
		}
		if err := h.Store.Raft.Err(); err != nil {
			return fmt.Errorf("the store has a change that this manager cannot make, so upgrade it: %w", err)
		}
		if h.Store.Raft.NeedsPeers() {
			diskCheck.Do(func() { diskErr = h.checkDisk(ctx) })
		}
		_, heard := h.Store.Raft.Primary()
		_, voter := h.Store.Raft.Progress()
		switch noPrimary := time.Since(heard) > noPrimaryTimeout; {
		case h.Store.Raft.Term() != nil:
			// Whatever fails here is tried again at the next tick.
			_ = errors.Join(h.Store.Managers.PutName(ctx, h.Store.Raft.ID(), name), h.Store.Managers.RaiseFormat(ctx))
		case noPrimary || !voter || h.Store.Format() < store.NewestFormat || diskErr != nil:
			err := h.askToEnlist(ctx, name, diskErr)
			if errors.Is(err, ErrRemoved) { // It was removed while it was not running, or was cut off.
				return ErrRemoved
			}
			if err == nil && accepted.IsZero() {
				accepted = time.Now()
			}
			if noPrimary && ctx.Err() == nil && (err != nil || time.Since(accepted) > noPrimaryTimeout) {
				warning.Do(func() { log.Warnf("Still without a primary manager: %v", cmp.Or(err, errNotCalled)) })
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
	}
}

// checkDisk returns why this manager cannot write, if it cannot. A primary then hands over to another manager.
func (h *Host) checkDisk(ctx context.Context) error {
	err := h.Store.Raft.DiskError()
	if err != nil && h.Store.Raft.Term() != nil {
		ctx, cancel := context.WithTimeout(ctx, enlistTimeout)
		defer cancel()
		_ = h.Store.Managers.StepDownForDisk(ctx) // If this fails, the next check tries again.
	}
	return err
}

// askToEnlist sends this manager's report to the other managers in turn, since only the primary can accept it.
func (h *Host) askToEnlist(ctx context.Context, name string, diskErr error) error {
	applied, _ := h.Store.Raft.Progress()
	query := url.Values{
		"name": {name}, "applied": {strconv.FormatUint(applied, 10)},
		"format": {strconv.Itoa(store.NewestFormat)}, "blank": {strconv.FormatBool(h.Store.Raft.Blank())},
	}
	if diskErr != nil {
		query.Set("disk", diskErr.Error())
	}
	var refusals []error
	for id, addr := range h.Link.inGossip() {
		if id == h.Store.Raft.ID() {
			continue
		}
		err := h.askManager(ctx, id, query)
		if err == nil {
			h.Store.Raft.Admit()
			return nil
		}
		refusals = append(refusals, fmt.Errorf("%s: %w", addr, err))
	}
	if len(refusals) == 0 {
		return errors.New("no other manager is in gossip; if most of them are gone for good, see `shoal recover --help`")
	}
	if h.Store.Raft.Blank() {
		refusals = append(refusals, errBlank)
	}
	return errors.Join(refusals...)
}

func (h *Host) askManager(ctx context.Context, id string, query url.Values) error {
	ctx, cancel := context.WithTimeout(ctx, enlistTimeout)
	defer cancel()
	response, err := h.Link.call(ctx, id, http.MethodPost, enlistPath+"?"+query.Encode())
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// Any member can call itself a manager in gossip, and must not be able to stop a real one in that way.
	if response.StatusCode == http.StatusGone && h.Store.Raft.IsManager(id) {
		return ErrRemoved
	}
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10)) // If this fails, the part that arrived will do.
		return errors.New(strings.TrimSpace(string(reason)))
	}
	return nil
}

// enlist serves another manager's askToEnlist.
func (h *Host) enlist(w http.ResponseWriter, r *http.Request, peer identity.Peer) {
	applied, _ := strconv.ParseUint(r.FormValue("applied"), 10, 64) // A missing value means that nothing was applied.
	format, _ := strconv.Atoi(r.FormValue("format"))                // A manager of the first store format sends none.
	report := store.Report{
		Name: r.FormValue("name"), Format: max(format, 1), Applied: applied,
		Blank: r.FormValue("blank") == "true", DiskError: r.FormValue("disk"),
	}
	if err := h.Store.Managers.HandleReport(r.Context(), peer.ID, report); err != nil {
		http.Error(w, err.Error(), errhttp.ToHTTP(err))
	}
}
