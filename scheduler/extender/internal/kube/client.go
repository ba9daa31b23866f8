package kube

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"
)

const (
	// answerAllowance is what an answer may hold beyond the nodes that it echoes.
	answerAllowance = 4 << 20
	// maxReason is how many characters of an extender's own words are passed on.
	maxReason = 200
)

// Client calls one extender. It is safe for concurrent use.
type Client struct {
	prefix *url.URL
	http   http.Client
}

// NewClient returns a client that uses no proxy and follows no redirect: a Pod goes only
// where the operator said.
func NewClient(prefix *url.URL, config *tls.Config) *Client {
	return &Client{prefix: prefix, http: http.Client{
		Transport:     &http.Transport{TLSClientConfig: config, MaxIdleConnsPerHost: 64, IdleConnTimeout: 30 * time.Second},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Question is what both calls ask about.
type Question struct {
	Pod       *Pod
	Nodes     []Node
	NamesOnly bool
}

// The protocol's own types have no JSON tags, so their keys go out capitalised.
type (
	arguments struct {
		Pod       *Pod
		Nodes     *nodeList
		NodeNames []string
	}
	nodeList struct {
		Items []Node `json:"items"`
	}
	filterResult struct {
		Nodes *struct {
			Items []struct{ Metadata struct{ Name string } }
		}
		NodeNames                               []string
		FailedNodes, FailedAndUnresolvableNodes map[string]string
		Error                                   string
	}
	hostPriority struct {
		Host  string
		Score float64
	}
)

func (q Question) arguments() arguments {
	if !q.NamesOnly {
		return arguments{Pod: q.Pod, Nodes: &nodeList{q.Nodes}}
	}
	names := make([]string, len(q.Nodes))
	for i := range q.Nodes {
		names[i] = q.Nodes[i].Name()
	}
	return arguments{Pod: q.Pod, NodeNames: names}
}

// Filter returns, by name, the nodes that the extender did not pass, each with its reason
// if it gave one. What it says of a node that it was not offered counts for nothing.
func (c *Client) Filter(ctx context.Context, verb string, q Question) (refused map[string]string, err error) {
	var result filterResult
	if err := c.call(ctx, verb, q, &result); err != nil {
		return nil, err
	}
	if result.Error != "" {
		return nil, errors.New(oneLine(result.Error))
	}
	passed := result.passed(q.NamesOnly)
	refused = map[string]string{}
	for i := range q.Nodes {
		if name := q.Nodes[i].Name(); !passed[name] {
			refused[name] = oneLine(cmp.Or(result.FailedAndUnresolvableNodes[name], result.FailedNodes[name]))
		}
	}
	return refused, nil
}

// passed reads the list of the kind that was sent, or failing that the other. Kubernetes
// does not look at the second, so an extender may leave anything there.
func (r *filterResult) passed(namesOnly bool) map[string]bool {
	passed := map[string]bool{}
	if r.Nodes == nil || namesOnly && r.NodeNames != nil {
		for _, name := range r.NodeNames {
			passed[name] = true
		}
		return passed
	}
	for _, n := range r.Nodes.Items {
		passed[n.Metadata.Name] = true
	}
	return passed
}

// Prioritize returns the extender's scores, by the name of the node.
func (c *Client) Prioritize(ctx context.Context, verb string, q Question) (map[string]float64, error) {
	var priorities []hostPriority
	if err := c.call(ctx, verb, q, &priorities); err != nil {
		return nil, err
	}
	scores := make(map[string]float64, len(priorities))
	for _, p := range priorities {
		scores[p.Host] = p.Score
	}
	return scores, nil
}

func (c *Client) call(ctx context.Context, verb string, q Question, answer any) error {
	body, err := json.Marshal(q.arguments())
	if err != nil {
		return err
	}
	target := c.prefix.JoinPath(verb).String()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(body))
	if err != nil {
		return withoutURL(err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header["Idempotency-Key"] = nil // not sent, but lets a call be repeated on a connection that had gone stale
	response, err := c.http.Do(request)
	if err != nil {
		return cmp.Or(context.Cause(ctx), withoutURL(err))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered with status %d", verb, response.StatusCode)
	}
	// Kubernetes' types echo a node with every empty field spelled out.
	limit := answerAllowance + 4*int64(len(body))
	limited := &io.LimitedReader{R: response.Body, N: limit}
	switch err := json.NewDecoder(limited).Decode(answer); {
	case err == nil:
		return nil
	case limited.N == 0:
		return fmt.Errorf("the answer to %s is longer than %d MiB", verb, limit>>20)
	default:
		// The decoder's errors can quote the answer at any length.
		return cmp.Or(context.Cause(ctx), fmt.Errorf("cannot read the answer to %s: %s", verb, oneLine(err.Error())))
	}
}

// withoutURL drops the URL from an error, since its query may hold a secret.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

// oneLine makes an extender's words fit for a terminal and a log.
func oneLine(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	line := []rune(strings.Join(words, " "))
	if len(line) > maxReason {
		return string(line[:maxReason]) + "…"
	}
	return string(line)
}
