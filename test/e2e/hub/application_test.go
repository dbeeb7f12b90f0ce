package hub_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/rollout"
	"lading.dev/lading/pkg/text"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
	hubenv "lading.dev/lading/test/testenv/hub"
)

// invalidVersion makes the API server reject a member of newMembers.
const invalidVersion = "invalid"

// newMember returns a bundle of a ConfigMap and a PodTemplate, which have the bundle's name.
func newMember(name, version, options string) map[string]string {
	key := "version"
	if version == invalidVersion {
		key = "not a key"
	}
	return map[string]string{
		"lading.yaml":   "defaultNamespace: APPS\n" + options,
		"settings.yaml": fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {%s: %q}}", name, key, version),
		"template.yaml": fmt.Sprintf("{apiVersion: v1, kind: PodTemplate, metadata: {name: %s}, template: {spec: {containers: [{name: main, image: nginx}]}}}", name),
	}
}

// newMembers returns the members that versions, such as "web=1 db=2", describes. Each has options.
func newMembers(versions, options string) agentenv.Members {
	members := agentenv.Members{}
	for field := range strings.FieldsSeq(versions) {
		name, version, _ := strings.Cut(field, "=")
		members[name] = newMember(name, version, options)
	}
	return members
}

// checkVersions returns an error unless the site's ConfigMaps are expected, which is sorted and formatted as for newMembers.
func checkVersions(t *testing.T, site *agentenv.Site, expected string) error {
	var configMaps corev1.ConfigMapList
	err := site.List(t.Context(), &configMaps, client.InNamespace(site.AppNamespace))
	var fields []string
	for _, configMap := range configMaps.Items {
		fields = append(fields, configMap.Name+"="+configMap.Data["version"])
	}
	if actual := strings.Join(fields, " "); err == nil && actual != expected {
		return fmt.Errorf("the versions are %q, expected %q", actual, expected)
	}
	return err
}

func getMemberRelease(t *testing.T, site *agentenv.Site, name string) *v1alpha1.Release {
	t.Helper()
	release := &v1alpha1.Release{}
	testenv.Must(t, site.Get(t.Context(), client.ObjectKey{Namespace: site.Namespace, Name: name}, release))
	return release
}

func TestApplication_RollsOutAndBackAsOneUnit(t *testing.T) {
	hub := startHub(t)
	site := agentenv.New(t, getSharedCluster()).StartAgent(hub.EnrollCluster("store")...)
	const strategy = "rolloutStrategy: {onFailure: Rollback}"
	push := func(versions string) v1alpha1.Artifact {
		return site.PushApplication("shop", false, newMembers(versions, strategy))
	}
	hub.Lading("deploy", site.Push("db", newMember("db", "1", strategy)).Reference(), "--all-clusters", "--wait").Run(t)

	t.Log("A running bundle moves into the application, and its Bundle can neither change nor uninstall it")
	hubenv.ExpectContains(t, hub.Lading("deploy", push("api=1 db=1 web=1").Reference(), "--all-clusters", "--wait").Run(t), "adopt 1 single bundle (db)")
	testenv.Must(t, checkVersions(t, site, "api=1 db=1 web=1"))
	hub.WaitForPlacement("db", "store", (*status.Placement).IsSuperseded)
	if actual := hub.Lading("inventory", "-o", "json").Run(t); !strings.Contains(actual, `"member": "db"`) || strings.Contains(actual, `"name": "db"`) {
		t.Errorf("expected db only as a member in the inventory:\n%s", actual)
	}
	hub.Lading("deploy", site.Push("db", newMember("db", "0", "")).Reference(), "--wait").RunExpectingFailure(t, "db is a member of the application shop")
	hub.Lading("remove", "db", "--yes", "--wait").Run(t)
	var report v1alpha1.Report
	testenv.WaitUntil(t, "a Report with only the application's line", func() error {
		if err := hub.Get(t.Context(), hub.Key("store"), &report); err != nil || strings.Count(report.Status.Releases, "\n") == 1 {
			return err
		}
		return fmt.Errorf("the lines are %q", report.Status.Releases)
	})

	t.Log("A rollback restores every member, and survives a CI run with the same content")
	second := push("api=2 db=1 web=2")
	hub.Lading("deploy", second.Reference(), "--wait").Run(t)
	hub.Lading("rollback", "shop", "--wait").Run(t)
	testenv.Must(t, checkVersions(t, site, "api=1 db=1 web=1"))
	if result := hub.Lading("deploy", second.Reference(), "--wait").RunUnchecked(t); result.ExitCode != 0 || !strings.Contains(result.Stderr, "--undo-rollback") {
		t.Fatalf("the result is %+v, expected a warning", result)
	}
	testenv.Must(t, checkVersions(t, site, "api=1 db=1 web=1"))
	hub.Lading("deploy", second.Reference(), "--undo-rollback", "--wait").Run(t)
	testenv.Must(t, checkVersions(t, site, "api=2 db=1 web=2"))

	t.Log("One failed member rolls all back")
	hub.Lading("deploy", push("api=3 db=1 web=invalid").Reference(), "--wait").RunExpectingFailure(t, "member web", text.ShortDigest(second.Digest))
	hub.WaitForPlacement("shop", "store", func(p *status.Placement) bool { return p.State == rollout.Waiting })
	site.WaitForReason("shop", deployed)
	testenv.Must(t, checkVersions(t, site, "api=2 db=1 web=2"))
	if actual := getMemberRelease(t, site, "db").Status.Helm.Revision; actual != 1 {
		t.Errorf("the unchanged member is at Helm revision %d, expected 1", actual)
	}

	t.Log("status goes down to the failing member")
	hub.Lading("deploy", site.PushApplication("shop", false, newMembers("api=2 db=1 web=invalid", "")).Reference(), "--wait").RunExpectingFailure(t, "member web")
	hub.WaitForPlacement("shop", "store", func(p *status.Placement) bool {
		return len(p.Members) == 1 && p.Members[0].Bundle == "web" && p.Members[0].State == rollout.Failed && strings.Contains(p.Members[0].Message, "not a key")
	})
	failed := getMemberRelease(t, site, "web").Spec.Artifact
	hubenv.ExpectContains(t, hub.Lading("status", "shop").Run(t), "  member web", "not a key", text.ShortDigest(failed.Digest))
	hubenv.ExpectContains(t, hub.Lading("inspect", text.ShortDigest(failed.Digest)).Run(t), failed.Reference())
	hub.Lading("inspect", "0123456789ab").RunExpectingFailure(t, "matches no deployed name or revision")
	hubenv.ExpectContains(t, hub.Lading("status", "shop", "-o", "json").Run(t),
		fmt.Sprintf(`"wantedDigest": %q`, getMemberRelease(t, site, "shop").Spec.Digest), fmt.Sprintf(`"appliedDigest": %q`, second.Digest))
	version := strings.Fields(testenv.NewLadingCommand("version").Run(t))[1]
	hubenv.ExpectContains(t, hub.Lading("cluster", "list").Run(t), "AGENT", " "+version)

	hub.Lading("rollback", "shop", "--wait").Run(t)
	hub.Lading("redeploy", "shop", "--wait").Run(t)
	if actual := getMemberRelease(t, site, "db").Status.Helm.Revision; actual != 2 {
		t.Errorf("after a redeploy, the member is at Helm revision %d, expected 2", actual)
	}
	hub.Lading("remove", "shop", "--yes", "--wait").Run(t)
	testenv.Must(t, checkVersions(t, site, ""))
}

func TestApplication_FollowsTheSourceTree(t *testing.T) {
	hub := startHub(t)
	site := agentenv.New(t, getSharedCluster()).StartAgent(hub.EnrollCluster("store", "--label", "till=yes")...)
	push := func(prune bool, versions string) string {
		members := newMembers(versions, "")
		members["till"] = newMember("till", "1", "overrideTargets: [{clusterSelector: {matchLabels: {till: 'yes'}}}]")
		return site.PushApplication("shop", prune, members).Reference()
	}
	hub.Lading("deploy", site.Push("b", newMember("b", "0", "")).Reference(), "--all-clusters", "--wait").Run(t)
	hub.Lading("deploy", push(false, "a=1 b=1 c=1 d=1 e=1 f=1 g=1"), "--all-clusters", "--wait").Run(t)

	t.Log("Without prune, a member is an orphan, which can be removed or become a single bundle")
	hubenv.ExpectContains(t, hub.Lading("deploy", push(false, "a=1 b=1 c=1 d=1"), "--wait").Run(t), "orphan e", "orphan f", "lading remove g")
	hubenv.ExpectContains(t, hub.Lading("status", "shop").Run(t), "e, f, g")
	hub.Lading("remove", "g", "--yes", "--wait").Run(t)
	hub.Lading("deploy", site.Push("f", newMember("f", "1", "")).Reference(), "--all-clusters", "--wait").Run(t)
	testenv.Must(t, checkVersions(t, site, "a=1 b=1 c=1 d=1 e=1 f=1 till=1"))
	if actual := getMemberRelease(t, site, "f").Status.Helm.Revision; actual != 1 {
		t.Errorf("the former member is at Helm revision %d, expected 1", actual)
	}

	t.Log("Pruning most members needs a confirmation, and the old Bundle of b does not reinstall it")
	pruning := push(true, "a=1")
	hubenv.ExpectContains(t, hub.Lading("deploy", pruning, "--dry-run").Run(t), "uninstall b", "uninstall e")
	hub.Lading("deploy", pruning).RunExpectingFailure(t, "4 of 6 members (b, c, d, e)", "--yes")
	hub.Lading("deploy", pruning, "--yes", "--wait").Run(t)
	hub.WaitForPlacement("b", "store", func(p *status.Placement) bool { return p.Reason == v1alpha1.ReasonStaleSequence })
	testenv.Must(t, checkVersions(t, site, "a=1 f=1 till=1"))

	t.Log("A lost label is not a removal")
	hub.SetClusterLabel("store", "till", "no")
	hub.WaitForPlacement("till", "store", func(p *status.Placement) bool { return p.State == rollout.Orphaned && p.Application == "shop" })
	hub.Lading("deploy", push(true, "a=2"), "--wait").Run(t)
	testenv.Must(t, checkVersions(t, site, "a=2 f=1 till=1"))
}
