//go:build browser

package browser

import (
	"errors"
	"regexp"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/cmd/lading/internal/dashboard"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/text"
	"lading.dev/lading/test/testenv"
	hubenv "lading.dev/lading/test/testenv/hub"
	"lading.dev/lading/test/testenv/simulator"
)

const focusedLabel = "document.activeElement.ariaLabel"

// startUI runs lading ui, and returns it and the address that it prints.
func startUI(t *testing.T, kubeconfig, namespace, listen string) (*testenv.Process, string) {
	t.Helper()
	command := testenv.NewLadingCommand("ui", "--kubeconfig", kubeconfig, "-n", namespace, "--listen", listen)
	// The fixtures' registry does not exist. This proxy refuses the connection, so no request leaves loopback.
	command.Env = []string{"HTTPS_PROXY=http://" + testenv.FindFreeAddress(t), "NO_PROXY=", "no_proxy="}
	ui := command.Start(t)
	var address string
	testenv.WaitUntil(t, "the dashboard's address", func() error {
		address = regexp.MustCompile(`http://\S+/`).FindString(ui.Log())
		if address == "" {
			return errors.New("not printed yet")
		}
		return nil
	})
	return ui, address
}

func openFleet(t *testing.T, namespace string, clusters int) (*browser, fleet, string) {
	t.Helper()
	hub, f := testenv.SharedCluster("hub"), newFleet(namespace, clusters)
	f.createObjects(t, hub)
	renewControllerLease(t, hub, namespace)
	_, address := startUI(t, hub.Kubeconfig, namespace, "127.0.0.1:0")
	b := openBrowser(t, address)
	b.waitForCount(".map a", clusters)
	return b, f, address
}

func TestDashboard_LinksFailedRolloutToItsCause(t *testing.T) {
	b, _, address := openFleet(t, "lading-system", 144)
	b.runActions(chromedp.Navigate(address + "?group=label:region"))
	b.waitForText("1 of 4 bundles failing", "RollingOut", "region=oslo")
	b.waitForCount(".map a.Failed", 3)
	b.saveScreenshots("overview")

	b.runActions(chromedp.Click(chromedp.CSS(".bundles a")))
	currentRevision, previousRevision := newRevision("pricing", currentSequence), newRevision("pricing", previousSequence)
	b.waitForText(currentRevision.Reference(), currentRevision.Commit, "on 3 clusters", "BackoffLimitExceeded", "lading rollback pricing -n lading-system", previousRevision.Commit, "HookFailed")
	b.waitForCount(".partitions", 0)
	b.saveScreenshots("failing")

	b.runActions(chromedp.Navigate(address + "bundles/checkout"))
	b.waitForExpression(`[...document.querySelectorAll(".group h3")].map(h => h.innerText)`, "canary,early,main")
	b.waitForText("Passed")
	b.saveScreenshots("bundle")

	b.runActions(chromedp.Navigate(address + "clusters/lyon-006"))
	b.waitForText("Offline", "2 days ago", text.ShortDigest(currentRevision.Digest))
	b.waitForExpression(`document.querySelector(".old").innerText`, "Old error", text.ShortDigest(previousRevision.Digest), "BackoffLimitExceeded")
	b.waitForCount("main .Failed", 0)
	b.saveScreenshots("cluster")

	b.waitForExpression(`performance.getEntriesByType("resource").every(entry => entry.name.startsWith(location.origin))`, "true")
}

func TestDashboard_TracksFailureAndFixOnRealController(t *testing.T) {
	hub := hubenv.New(t, testenv.SharedCluster("hub")).Start()
	clusters := hub.AddOnlineClusters("edge", 3)
	_, address := startUI(t, hub.Kubeconfig, hub.Namespace, "127.0.0.1:0")
	b := openBrowser(t, address)
	clusters[0].SetBehavior(simulator.NewDigestBehavior(hubenv.Digest("bad"), simulator.Outcome{Failure: v1alpha1.ReasonHookFailed, Message: "<b>no</b> database"}))

	hub.Deploy("shop", "bad", "")
	b.waitForText("1 of 1 bundle failing", "<b>no</b> database")
	clusters[0].Disconnect()
	b.waitForCount(".map .Offline", 1)
	hub.Deploy("shop", "good", "")
	b.waitForText("1 of 1 bundle ready", "2 of 3 clusters online")
	b.runActions(chromedp.Navigate(address + "clusters/" + clusters[0].Name))
	b.waitForText("Old error", "<b>no</b> database")
}

func TestDashboard_EscapesMarkupInLiveUpdates(t *testing.T) {
	const markup = `<img id="injected" src="/x" onerror="document.title='ran'"></td><script>alert(1)</script> &amp; {{.}}`
	b, f, address := openFleet(t, "markup", 9)
	b.runActions(chromedp.Evaluate[chromedp.Void](`void (window.loadedOnce = true)`))
	testenv.Must(t, testenv.SharedCluster("hub").Status().Update(t.Context(), f.reportFailure("oslo-001", "ingress", markup)))
	b.waitForText(markup)
	b.waitForExpression("window.loadedOnce", "true")
	for _, page := range []string{"", "bundles/ingress", "clusters/oslo-001"} {
		b.waitForCount("#injected, body script", 0)
		b.runActions(chromedp.Navigate(address + page))
		b.waitForText(markup)
	}
	b.waitForCount("#injected, body script", 0)
}

func TestDashboard_SupportsKeyboardAndKeepsFocusAcrossUpdates(t *testing.T) {
	b, f, _ := openFleet(t, "keys", 12)
	// chromedp types the slash even though the page calls preventDefault.
	b.runActions(chromedp.KeyEvent("/" + kb.Backspace + "region=oslo"))
	b.waitForExpression("location.search", "q=region%3Doslo")
	b.waitForCount(".map a", 4)
	b.runActions(chromedp.Reload())
	b.waitForCount(".map a", 4)

	b.runActions(chromedp.Focus(chromedp.CSS("select[name=group]")), chromedp.KeyEvent(kb.Tab))
	b.waitForExpression(focusedLabel, "oslo-001")
	b.runActions(chromedp.KeyEvent(kb.End), chromedp.KeyEvent(kb.ArrowLeft))
	b.waitForExpression(focusedLabel, "oslo-007")
	testenv.Must(t, testenv.SharedCluster("hub").Status().Update(t.Context(), f.reportFailure("oslo-007", "ingress", "no")))
	b.waitForExpression(focusedLabel, "oslo-007: Failed")

	b.runActions(chromedp.Focus(chromedp.CSS("input[value=Failed]")), chromedp.KeyEvent(" "))
	b.waitForExpression("location.search", "state=Failed")
	b.waitForCount(".map a", 1)
	b.runActions(chromedp.Focus(chromedp.CSS(".map a")), chromedp.KeyEvent(kb.Enter))
	b.waitForExpression("location.pathname", "/clusters/oslo-007")
}

func TestDashboard_UsesDistinctGlyphsAndColorScheme(t *testing.T) {
	b := openBrowser(t, startServer(t, status.BuildView(newFleet("signs", 90).Snapshot, time.Now())).url)
	b.waitForExpression(`new Set(["Failed", "Drifted", "Progressing", "Waiting", "Ready", "Offline"].map(state =>
		getComputedStyle(document.querySelector(".icon." + state), "::before").content)).size`, "6")
	for scheme, dark := range map[string]string{"light": "false", "dark": "true"} {
		b.setColorScheme(scheme)
		b.waitForExpression(`getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128`, dark)
	}
}

func TestDashboard_ExplainsEmptyAndDisconnectedPages(t *testing.T) {
	hub := testenv.SharedCluster("hub")
	proxy, namespace := testenv.StartProxy(t, hub.Kubeconfig), hub.NewNamespace(t, "empty")
	listen := testenv.FindFreeAddress(t)
	ui, address := startUI(t, proxy.Kubeconfig, namespace, listen)
	b := openBrowser(t, address)
	b.waitForText("No bundles yet", "lading deploy", "lading cluster add")
	b.saveScreenshots("empty")
	newFleet(namespace, 9).createObjects(t, hub)
	b.waitForCount(".map a", 9)

	proxy.Stop()
	b.waitForText("The hub cannot be read", "Showing the state as of", "checkout")
	b.saveScreenshots("stale")
	proxy.Start(t)
	b.waitForCount(".stale", 0)

	ui.Stop()
	b.waitForText("Disconnected")
	b.saveScreenshots("disconnected")
	startUI(t, proxy.Kubeconfig, namespace, listen)
	b.waitForCount(".disconnected", 0)
}

// testServer is a dashboard that the test updates directly, for views too large to store in an API server.
type testServer struct {
	*dashboard.Dashboard
	url string
}

func startServer(t testing.TB, view *status.View) testServer {
	registryClient, err := registry.NewClient(registry.Options{})
	testenv.Must(t, err)
	ui := dashboard.New(view.Connection, registryClient)
	ui.Update(view.Namespace, view, nil)
	return testServer{Dashboard: ui, url: "http://" + testenv.Serve(t, ui.Handler()).Host + "/"}
}

func TestDashboard_UpdatesOnlyChangedCell(t *testing.T) {
	f := newFleet("large", 5000)
	ui := startServer(t, status.BuildView(f.Snapshot, time.Now()))
	b := openBrowser(t, ui.url+"?group=partition:checkout")
	b.waitForCount(".map a", 5000)
	b.saveScreenshots("large")
	b.runActions(chromedp.Evaluate[chromedp.Void](`window.touched = new Set(); document.querySelectorAll(".map").forEach(map =>
		new MutationObserver(changes => changes.forEach(change => touched.add(change.target.ariaLabel)))
			.observe(map, {subtree: true, attributes: true, childList: true}))`))

	f.reportFailure("oslo-001", "checkout", "no")
	ui.Update(f.Namespace, status.BuildView(f.Snapshot, time.Now()), nil)
	b.waitForExpression("`[${[...touched]}]`", "[oslo-001: Failed]")
}
