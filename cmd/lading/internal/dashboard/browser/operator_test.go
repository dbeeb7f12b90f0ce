//go:build browser

package browser

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/text"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
	hubenv "lading.dev/lading/test/testenv/hub"
	"lading.dev/lading/test/testenv/simulator"
)

const clusterNames = `"[" + [...document.querySelectorAll(".clusters tbody th")].map(cell => cell.innerText) + "]"`

func TestDashboard_FindsClustersByLabelAndState(t *testing.T) {
	b, _, address := openFleet(t, "finding", 144)
	b.waitForText("1–50 of 144")
	b.runActions(chromedp.Click(chromedp.CSS("a[rel=next]")))
	b.waitForText("51–100 of 144")
	b.runActions(chromedp.Focus(chromedp.CSS("input[name=selector]")), chromedp.KeyEvent("region=oslo,ring=canary"))
	b.runActions(chromedp.Click(chromedp.CSS("input[value=NotReady]")))
	b.waitForExpression(clusterNames, "[oslo-013]")
	b.waitForCount(".bundles tbody tr", 4)
	b.runActions(chromedp.Reload())
	b.waitForExpression(clusterNames, "[oslo-013]")
	b.waitForCount("input:checked", 1)

	b.runActions(chromedp.Navigate(address + "clusters/?state=Faild"))
	b.waitForText(`"Faild" is not a state`)
	for _, path := range []string{"bundles/pricing", "bundles/checkout", "clusters/lyon-006", ""} {
		b.runActions(chromedp.Navigate(address + path))
		b.expectFitsPhone()
	}
	b.runActions(phoneViewport, chromedp.Focus(chromedp.CSS(".map a")))
	for range 14 {
		b.runActions(chromedp.KeyEvent(kb.ArrowRight))
		b.waitForExpression(`document.getElementById("tooltip").innerText === `+focusedLabel+" && "+overflowingElements, "[]")
	}
}

func newShop(password string) agentenv.Members {
	return agentenv.Members{
		"web": {"web.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: web, namespace: APPS}}"},
		"db": {
			"lading.yaml": "allowPlainSecrets: true",
			"db.yaml":     "{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: APPS}, stringData: {password: " + password + "}}",
		},
	}
}

func TestDashboard_ShowsEnvironmentsMembersAndChanges(t *testing.T) {
	cluster := testenv.SharedCluster("hub")
	dev, production, site := hubenv.New(t, cluster), hubenv.New(t, cluster), agentenv.New(t, cluster)
	testenv.NewLadingCommand("controller", "--kubeconfig", cluster.Kubeconfig, "--namespaces", dev.Namespace+","+production.Namespace).Start(t)
	site.StartAgent(dev.EnrollCluster("lab")...)
	stores := production.AddOnlineClusters("store", 3)
	first, second := site.PushApplication("shop", false, newShop("first-password")), site.PushApplication("shop", false, newShop("second-password"))
	dev.Lading("deploy", first.Reference(), "--all-clusters", "--wait").Run(t)
	production.Lading("promote", "shop", "--from", dev.Namespace, "--all-clusters", "--wait").Run(t)
	production.Lading("pin", "shop", "--cluster", stores[0].Name, "--to", first.Reference()).Run(t)
	production.Lading("pause", "--cluster", stores[1].Name).Run(t)
	dev.Lading("deploy", second.Reference(), "--wait").Run(t)

	_, address := startUI(t, cluster.Kubeconfig, production.Namespace, "127.0.0.1:0")
	b := openBrowser(t, address)
	b.waitForText("Awaits promotion of "+text.ShortDigest(second.Digest)+" from "+dev.Namespace, "1 pin", "1 paused")
	b.waitForCount(".map .Paused", 1)
	b.expectFitsPhone()
	b.saveScreenshots("environments")
	production.Lading("pause", "shop").Run(t)
	b.waitForText("1 of 1 bundle paused")

	b.runActions(chromedp.Click(chromedp.CSS(".revisions a")))
	b.waitForText("Members", "db", "web", "admin", first.Reference())
	b.runActions(chromedp.Click(chromedp.CSS(".history a")))
	b.waitForText("password:", "lading diff shop@"+text.ShortDigest(first.Digest))
	b.waitForExpression(`document.body.innerText.includes("-password")`, "false")
	b.saveScreenshots("diff")

	broken := newShop("second-password")
	broken["web"]["web.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_Valid, namespace: APPS}}"
	dev.Lading("deploy", site.PushApplication("shop", false, broken).Reference()).Run(t)
	b.runActions(chromedp.Navigate(address + "environments/" + dev.Namespace + "/bundles/shop"))
	b.waitForExpression(`document.querySelector(".members tbody tr")?.innerText`, "web", "Failed", "Not_Valid")
	b.saveScreenshots("application")
	b.runActions(chromedp.Click(chromedp.CSS(".clusters tbody a")))
	b.waitForText("member web", "Not_Valid")
}

func TestDashboard_ShowsTheErrorOfARolledBackRevision(t *testing.T) {
	const strategy = "rolloutStrategy: {onFailure: Rollback, partitions: [{name: canary, clusterSelector: {matchLabels: {group: canary}}, soak: 1h}, {name: rest, clusterSelector: {}}]}"
	const cause = "Deployment shop/web: container main: CrashLoopBackOff: exit code 1 (Error)"
	hub := hubenv.New(t, testenv.SharedCluster("hub")).Start("--offline-after", "1m")
	canary, store := hub.AddOnlineClusters("canary", 1)[0], hub.AddOnlineClusters("store", 1)[0]
	_, address := startUI(t, hub.Kubeconfig, hub.Namespace, "127.0.0.1:0")
	hub.Deploy("shop", "good", strategy)
	b := openBrowser(t, address+"bundles/shop")
	b.waitForExpression(`document.querySelector(".partitions tbody tr")?.innerText`, "canary", "Soaking")
	hub.Lading("promote", "shop", "--all", "--wait").Run(t)

	failure := simulator.Outcome{Failure: v1alpha1.ReasonProgressDeadlineExceeded, Message: cause + v1alpha1.DetailSeparator + "pod web-1 on node n1"}
	canary.SetBehavior(simulator.NewDigestBehavior(hubenv.Digest("bad"), failure))
	hub.Deploy("shop", "bad", strategy)
	hub.WaitForReason("shop", v1alpha1.BundleRolledBack, v1alpha1.Counts{Waiting: 2})
	b.waitForText("Errors that stopped the rollout", "lading diff shop@")
	b.waitForExpression(`[...document.querySelectorAll(".clusters tbody td.wide b")].map(reason => reason.innerText)`, "RolledBack,Halted")
	b.expectFitsPhone()
	b.saveScreenshots("rolled-back")
	b.runActions(chromedp.Navigate(address + "?state=Failed"))
	b.waitForExpression(clusterNames, "["+canary.Name+"]")
	b.waitForCount(".bundles tbody tr", 1)
	b.runActions(chromedp.Navigate(address + "clusters/" + canary.Name))
	b.waitForText(cause, "pod web-1 on node n1")
	b.saveScreenshots("diagnosis")
	if output := hub.Lading("status", "--cluster", store.Name).Run(t); strings.Contains(output, v1alpha1.BundleRolledBack) {
		t.Errorf("a cluster that never had the revision is rolled back:\n%s", output)
	}
}

func TestDashboard_WarnsOfEachHungProcess(t *testing.T) {
	hub := hubenv.New(t, testenv.SharedCluster("hub")).Start()
	hub.AddOnlineClusters("edge", 1)
	proxy := testenv.StartProxy(t, hub.Kubeconfig)
	ui, address := startUI(t, proxy.Kubeconfig, hub.Namespace, "127.0.0.1:0")
	b := openBrowser(t, address)
	const visibleLiveLabel = `document.querySelector(".live")?.checkVisibility({visibilityProperty: true}) ?? false`
	expectWarning := func(texts ...string) {
		t.Helper()
		b.waitForExpression(`[...document.querySelectorAll(".banner")].filter(e => e.checkVisibility()).map(e => e.innerText)`, append(texts, " UTC")...)
		b.waitForExpression(visibleLiveLabel, "false")
	}

	b.waitForExpression(visibleLiveLabel, "true")
	ui.Signal(syscall.SIGSTOP)
	expectWarning("lading ui does not respond")
	ui.Signal(syscall.SIGCONT)
	b.waitForExpression(visibleLiveLabel, "true")

	proxy.SetMiddleware(func(http.Handler) http.Handler {
		return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	})
	expectWarning("the API server does not respond")
	b.waitForExpression(`(window.firstAge ??= document.querySelector("time").innerText) !== document.querySelector("time").innerText`, "true")
	proxy.SetMiddleware(nil)
	b.waitForExpression(visibleLiveLabel, "true")

	hub.Controller.Kill()
	expectWarning("the controller is down")
}
