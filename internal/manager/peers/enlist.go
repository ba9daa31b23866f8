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

	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/identity"
)

const (
	enlistPath     = "/shoal/v1/managers/enlist"
	enlistInterval = 250 * time.Millisecond
	enlistTimeout  = 3 * time.Second
	// enlistPatience is how long a manager goes without a primary before it asks, and says, why.
	enlistPatience = 5 * time.Second
	// diskCheckInterval is how often one of several managers tries its disk.
	diskCheckInterval = 5 * time.Second
)

var (
	errNotCalled = errors.New("the primary knows of this manager but has not reached it: check --advertise, --tls-port and the firewall")
	errBlank     = errors.New("this manager has no store, and so no vote until a primary has added it: " +
		"if the others have no quorum without it, see `shoal recover --help`")
)

// Belong keeps this manager one of the cluster's until ctx ends. It asks for a vote while
// it has none, tells the primary of a newer format or a failing disk, and fails if it is
// removed or cannot follow the log.
func (h *Host) Belong(ctx context.Context, name string, log logrus.FieldLogger) error {
	defer h.Link.CloseIdleConnections()
	warning := rate.Sometimes{Interval: time.Minute}
	diskCheck := rate.Sometimes{Interval: diskCheckInterval}
	var diskErr error
	var accepted time.Time // by a primary, which takes a moment to call back
	for tick := time.Tick(enlistInterval); ; {
		if h.Store.Dismissed(h.Store.ID()) && h.Store.Term() == nil { // a primary first sees its own removal through
			return ErrRemoved
		}
		if err := h.Store.Err(); err != nil {
			return fmt.Errorf("the store has a change that this manager cannot make, so upgrade it: %w", err)
		}
		if h.Store.Accompanied() {
			diskCheck.Do(func() { diskErr = h.checkDisk(ctx) })
		}
		_, heard := h.Store.Primary()
		_, voter := h.Store.Progress()
		switch orphaned := time.Since(heard) > enlistPatience; {
		case h.Store.Term() != nil:
			_ = errors.Join(h.Store.NameManager(ctx, h.Store.ID(), name), h.Store.RaiseFormat(ctx)) // or else at the next tick
		case orphaned || !voter || h.Store.Format() < store.NewestFormat || diskErr != nil:
			err := h.apply(ctx, name, diskErr)
			if errors.Is(err, ErrRemoved) { // while it was away
				return ErrRemoved
			}
			if err == nil && accepted.IsZero() {
				accepted = time.Now()
			}
			if orphaned && ctx.Err() == nil && (err != nil || time.Since(accepted) > enlistPatience) {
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

// checkDisk returns why this manager cannot write, if it cannot. A primary then gives way.
func (h *Host) checkDisk(ctx context.Context) error {
	err := h.Store.DiskError()
	if err != nil && h.Store.Term() != nil {
		ctx, cancel := context.WithTimeout(ctx, enlistTimeout)
		defer cancel()
		_ = h.Store.GiveWay(ctx) // or else at the next check
	}
	return err
}

// apply asks the managers in turn, since only the primary can say yes.
func (h *Host) apply(ctx context.Context, name string, diskErr error) error {
	applied, _ := h.Store.Progress()
	query := url.Values{
		"name": {name}, "applied": {strconv.FormatUint(applied, 10)},
		"format": {strconv.Itoa(store.NewestFormat)}, "blank": {strconv.FormatBool(h.Store.Blank())},
	}
	if diskErr != nil {
		query.Set("disk", diskErr.Error())
	}
	var refusals []error
	for id, addr := range h.Link.inGossip() {
		if id == h.Store.ID() {
			continue
		}
		err := h.applyTo(ctx, id, query)
		if err == nil {
			h.Store.Admit()
			return nil
		}
		refusals = append(refusals, fmt.Errorf("%s: %w", addr, err))
	}
	if len(refusals) == 0 {
		return errors.New("no other manager is in gossip; if most of them are gone for good, see `shoal recover --help`")
	}
	if h.Store.Blank() {
		refusals = append(refusals, errBlank)
	}
	return errors.Join(refusals...)
}

func (h *Host) applyTo(ctx context.Context, id string, query url.Values) error {
	ctx, cancel := context.WithTimeout(ctx, enlistTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, enlistPath+"?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	Address(request, id, access.Caller{})
	response, err := h.Link.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// Any member can call itself a manager in gossip, and must not so end one.
	if response.StatusCode == http.StatusGone && h.Store.IsManager(id) {
		return ErrRemoved
	}
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10)) // what arrived is all there is to say
		return errors.New(strings.TrimSpace(string(reason)))
	}
	return nil
}

func (h *Host) enlist(w http.ResponseWriter, r *http.Request, peer identity.Peer) {
	applied, _ := strconv.ParseUint(r.FormValue("applied"), 10, 64) // none is none applied
	format, _ := strconv.Atoi(r.FormValue("format"))                // a manager of the first format sends none
	report := store.Report{
		Name: r.FormValue("name"), Format: max(format, 1), Applied: applied, Blank: r.FormValue("blank") == "true", DiskError: r.FormValue("disk"),
	}
	if err := h.Store.Enlist(r.Context(), peer.ID, report); err != nil {
		http.Error(w, err.Error(), errhttp.ToHTTP(err))
	}
}
