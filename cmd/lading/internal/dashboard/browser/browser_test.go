//go:build browser

package browser

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"lading.dev/lading/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var (
	desktopViewport = chromedp.EmulateViewport(1280, 700)
	phoneViewport   = chromedp.EmulateViewport(375, 700)
)

const overflowingElements = `JSON.stringify([...document.querySelectorAll("html, .card")].filter(e => e.scrollWidth > e.clientWidth).map(e => e.className))`

// browser is one Chromium with one tab.
type browser struct {
	t   testing.TB
	ctx context.Context
}

// openBrowser starts a browser at url. A script error, or anything that the page's Content Security Policy blocks, fails the test.
func openBrowser(t testing.TB, url string) *browser {
	t.Helper()
	chromiumPath, err := exec.LookPath("chromium")
	testenv.Must(t, err)
	ctx, stopChromium := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromiumPath), chromedp.DisableGPU, chromedp.WSURLReadTimeout(testenv.Timeout),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := &browser{t: t, ctx: ctx}
	console, consoleDone := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(consoleDone)
		for message, err := range console {
			if err == nil && (message.IsException() || message.Source == "security") {
				t.Errorf("error in the browser console: %s", message)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		stopChromium()
		<-consoleDone
	})
	b.runActions(desktopViewport, chromedp.Navigate(url))
	return b
}

func (b *browser) runActions(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	testenv.Must(b.t, chromedp.Do(b.ctx, actions...))
}

// waitForExpression waits until a JavaScript expression, as a string, contains each of texts.
func (b *browser) waitForExpression(expression string, texts ...string) {
	b.t.Helper()
	testenv.WaitUntil(b.t, expression, func() error {
		actual, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
		for _, text := range texts {
			if err == nil && !strings.Contains(actual, text) {
				return fmt.Errorf("no %q in: %s", text, actual)
			}
		}
		return err
	})
}

// waitForText waits until each of texts is visible.
func (b *browser) waitForText(texts ...string) {
	b.t.Helper()
	b.waitForExpression("document.body.innerText", texts...)
}

func (b *browser) waitForCount(selector string, expected int) {
	b.t.Helper()
	b.waitForExpression(fmt.Sprintf("`[${document.querySelectorAll(%q).length}]`", selector), fmt.Sprintf("[%d]", expected))
}

func (b *browser) setColorScheme(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	testenv.Must(b.t, err)
}

func (b *browser) saveScreenshots(name string) {
	b.t.Helper()
	dir := os.Getenv("SCREENSHOTS")
	if dir == "" {
		return
	}
	save := func(suffix string) {
		image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		testenv.Must(b.t, err)
		testenv.Must(b.t, os.WriteFile(filepath.Join(dir, name+"-"+suffix+".png"), image, 0o600))
	}
	for _, scheme := range []string{"dark", "light"} {
		b.setColorScheme(scheme)
		save(scheme)
	}
	b.runActions(phoneViewport)
	save("phone")
	b.runActions(desktopViewport)
}

// expectFitsPhone checks that, on a phone, neither the page nor any card scrolls sideways.
func (b *browser) expectFitsPhone() {
	b.t.Helper()
	b.runActions(phoneViewport)
	b.waitForExpression(overflowingElements, "[]")
	b.runActions(desktopViewport)
}
