// Package browser lets tests use a page as a person would, in headless Chromium.
package browser

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab/labtest"
)

// timeout is long enough that only a fault exhausts it.
const timeout = 90 * time.Second

// A Page is the one tab of a browser of its own. An uncaught exception in it fails the test.
type Page struct {
	t   *testing.T
	tab context.Context
}

// Open starts a browser that lasts as long as the test, and has it load a URL on loopback.
func Open(t *testing.T, url string) *Page {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil {
		labtest.CannotRun(t, fmt.Errorf("a browser is needed: %w", err))
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program),
		chromedp.DisableGPU, chromedp.WindowSize(1440, 900),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // or else it will not start
	}
	browser, closeBrowser := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(closeBrowser)

	var mu sync.Mutex
	var thrown []error
	tab, closeTab := chromedp.NewContext(browser, chromedp.WithListener(func(event any) {
		if exception, ok := event.(*runtime.EventExceptionThrown); ok {
			mu.Lock()
			defer mu.Unlock()
			thrown = append(thrown, errors.New(exception.ExceptionDetails.Exception.Description))
		}
	}))
	t.Cleanup(func() {
		closeTab()
		mu.Lock()
		defer mu.Unlock()
		if len(thrown) > 0 {
			t.Errorf("the page threw: %v", errors.Join(thrown...))
		}
	})
	if err := chromedp.Do(tab); err != nil { // the browser lives as long as its first context
		t.Fatal(err)
	}
	p := &Page{t, tab}
	run(p, chromedp.Navigate(url))
	return p
}

func run[T any](p *Page, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.tab, timeout)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		p.t.Fatal(err)
	}
	return result
}

// Eval returns the value of a JavaScript expression, as text.
func (p *Page) Eval(format string, args ...any) string {
	p.t.Helper()
	return run(p, chromedp.Evaluate[string]("String("+fmt.Sprintf(format, args...)+")"))
}

// Await waits until a JavaScript expression has a value.
func (p *Page) Await(want, expression string) {
	p.t.Helper()
	await.Equal(p.t, expression, want, func() string { return p.Eval("%s", expression) })
}

// AwaitText waits until the first element that a selector matches is shown with each of the texts.
func (p *Page) AwaitText(selector string, texts ...string) {
	p.t.Helper()
	await.NoError(p.t, func() error {
		shown := p.Eval(`[document.querySelector(%q)].find(e => e?.checkVisibility())?.innerText`, selector)
		for _, text := range texts {
			if !strings.Contains(shown, text) {
				return fmt.Errorf("%s shows %q, without %q", selector, shown, text)
			}
		}
		return nil
	})
}

// Click waits for an element, and clicks it. The page may replace it at any time, so
// finding and clicking are one step.
func (p *Page) Click(selector string) {
	p.t.Helper()
	p.Await("true", fmt.Sprintf(`[...document.querySelectorAll(%q)].slice(0, 1).some(e => !e.click())`, selector))
}

// Type presses keys.
func (p *Page) Type(keys string) {
	p.t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		down.Text = events[1].Text // as one event, so that the page can keep the text out
		for _, event := range []*input.DispatchKeyEventParams{down, up} {
			if _, err := chromedp.Call(p.tab, input.DispatchKeyEvent, *event); err != nil {
				p.t.Fatal(err)
			}
		}
	}
}

// Reload loads the page again.
func (p *Page) Reload() {
	p.t.Helper()
	run(p, chromedp.Reload())
}

// Resize gives the page a screen of that size.
func (p *Page) Resize(width, height int64) {
	p.t.Helper()
	run(p, chromedp.EmulateViewport(width, height))
}

// Prefer has the user prefer the light or the dark colour scheme.
func (p *Page) Prefer(scheme string) {
	p.t.Helper()
	media := emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}
	if _, err := chromedp.Call(p.tab, emulation.SetEmulatedMedia, media); err != nil {
		p.t.Fatal(err)
	}
}

// Screenshot saves what is on the screen as a PNG file.
func (p *Page) Screenshot(path string) {
	p.t.Helper()
	if err := os.WriteFile(path, run(p, chromedp.CaptureScreenshot()), 0o644); err != nil {
		p.t.Fatal(err)
	}
}
