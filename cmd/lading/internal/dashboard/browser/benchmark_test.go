//go:build browser

package browser

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"

	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/test/testenv"
)

// nextFrame resolves when the browser has painted the current document.
const nextFrame = `new Promise(drawn => requestAnimationFrame(() => setTimeout(drawn)))`

// BenchmarkFirstScreen shows 5,000 clusters with 50 bundles each. The views are built in-process, so no API server is measured.
func BenchmarkFirstScreen(b *testing.B) {
	var extraBundles []string
	for i := range 46 {
		extraBundles = append(extraBundles, fmt.Sprintf("app-%02d", i))
	}
	f := newFleet("large", 5000, extraBundles...)
	views := []*status.View{status.BuildView(f.Snapshot, time.Now())}
	f.reportFailure("oslo-001", "checkout", "no")
	views = append(views, status.BuildView(f.Snapshot, time.Now()))
	ui := startServer(b, views[0])

	b.Run("build the view", func(b *testing.B) {
		for b.Loop() {
			status.BuildView(f.Snapshot, time.Now())
		}
	})
	b.Run("load", func(b *testing.B) {
		tab, sums := openBrowser(b, ui.url), map[string]float64{}
		for b.Loop() {
			b.StopTimer()
			tab.runActions(chromedp.Navigate("about:blank"))
			b.StartTimer()
			tab.measureCPU(sums, func() {
				tab.runActions(chromedp.Navigate(ui.url))
				sums["first-paint-ms"] += tab.evaluatePromise(nextFrame + `.then(() => new Promise(seen =>
					new PerformanceObserver(paints => paints.getEntriesByName("first-contentful-paint").forEach(paint => seen(paint.startTime)))
						.observe({type: "paint", buffered: true})))`)
			})
		}
		reportMetrics(b, sums)
		tab.saveScreenshots("largest")
	})
	b.Run("update", func(b *testing.B) {
		tab, sums := openBrowser(b, ui.url), map[string]float64{}
		for i := 1; b.Loop(); i++ {
			tab.measureCPU(sums, func() {
				tab.evaluatePromise(`window.changed = new Promise(seen => new MutationObserver((_, observer) => seen(observer.disconnect()))
					.observe(document.querySelector(".map"), {subtree: true, attributes: true})), 0`)
				ui.Update(f.Namespace, views[i%2], nil)
				tab.evaluatePromise(`changed.then(() => ` + nextFrame + `).then(() => 0)`)
			})
		}
		reportMetrics(b, sums)
		ui.Update(f.Namespace, views[0], nil)
	})
}

// evaluatePromise returns the number that a JavaScript promise resolves to.
func (b *browser) evaluatePromise(promise string) float64 {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[float64](promise, chromedp.EvalAwaitPromise))
	testenv.Must(b.t, err)
	return value
}

// measureCPU adds to sums the CPU time of the page's main thread during work. Other processes affect it less than wall time.
func (b *browser) measureCPU(sums map[string]float64, work func()) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, performance.Enable, performance.EnableParams{TimeDomain: performance.EnableTimeDomainThreadTicks})
	testenv.Must(b.t, err)
	b.addCounters(sums, -1000)
	work()
	b.addCounters(sums, 1000)
	_, err = chromedp.Call(b.ctx, performance.Disable, cdp.Empty{})
	testenv.Must(b.t, err)
}

func (b *browser) addCounters(sums map[string]float64, factor float64) {
	b.t.Helper()
	units := map[string]string{"TaskDuration": "cpu-ms", "LayoutDuration": "layout-ms", "RecalcStyleDuration": "style-ms"}
	counters, err := chromedp.Call(b.ctx, performance.GetMetrics, cdp.Empty{})
	testenv.Must(b.t, err)
	for _, counter := range counters.Metrics {
		if unit := units[counter.Name]; unit != "" {
			sums[unit] += factor * counter.Value
		}
	}
}

func reportMetrics(b *testing.B, sums map[string]float64) {
	for unit, sum := range sums {
		b.ReportMetric(sum/float64(b.N), unit+"/op")
	}
}
