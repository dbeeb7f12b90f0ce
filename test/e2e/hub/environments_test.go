package hub_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lading.dev/lading/pkg/api/v1alpha1"
	ladingclient "lading.dev/lading/pkg/client"
	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/text"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
	hubenv "lading.dev/lading/test/testenv/hub"
	"lading.dev/lading/test/testenv/simulator"
)

// startEnvironments starts one controller for namespaces.
func startEnvironments(t *testing.T, namespaces []string, args ...string) *testenv.Process {
	defaults := []string{"controller", "--kubeconfig", getSharedCluster().Kubeconfig, "--offline-after", hubenv.OfflineAfter.String(), "--namespaces", strings.Join(namespaces, ",")}
	return testenv.NewLadingCommand(append(defaults, args...)...).Start(t)
}

func getLeaseHolder(t *testing.T, hub *hubenv.Hub) string {
	var lease coordinationv1.Lease
	testenv.Must(t, hub.Get(t.Context(), hub.Key(v1alpha1.ControllerLeaseName), &lease))
	return *lease.Spec.HolderIdentity
}

func TestController_ServesEachEnvironmentIndependently(t *testing.T) {
	t.Parallel()
	dev, production := hubenv.New(t, getSharedCluster()), hubenv.New(t, getSharedCluster())
	missing := testenv.UniqueName("missing")
	address := testenv.FindFreeAddress(t)
	first := startEnvironments(t, []string{production.Namespace})
	production.AddOnlineClusters("edge", 1)
	firstHolder := getLeaseHolder(t, production)
	second := startEnvironments(t, []string{missing, dev.Namespace, production.Namespace}, "--metrics-addr", address, "--health-addr", address)
	dev.AddOnlineClusters("edge", 2)
	dev.Deploy("web", "v2", "")
	production.Deploy("web", "v1", "")
	dev.WaitForReason("web", deployed, counts{Ready: 2})
	production.WaitForReason("web", deployed, counts{Ready: 1})

	formatFailing := func(namespace string, value int) string {
		return fmt.Sprintf("lading_environment_failing{environment=%q} %d", namespace, value)
	}
	formatReady := func(namespace string) string {
		return fmt.Sprintf(`lading_bundle_clusters{bundle="web",environment=%q,state="ready"}`, namespace)
	}
	testenv.WaitForPage(t, "http://"+address+"/readyz", "ok")
	metrics := testenv.WaitForPage(t, "http://"+address+"/metrics", formatFailing(missing, 1), formatFailing(dev.Namespace, 0), formatReady(dev.Namespace)+" 2")
	if strings.Contains(metrics, formatReady(production.Namespace)) || getLeaseHolder(t, production) != firstHolder {
		t.Errorf("both controllers plan %s:\n%s", production.Namespace, second.Log())
	}

	first.Stop()
	testenv.Must(t, dev.Create(t.Context(), &corev1.Namespace{Name: missing}))
	testenv.WaitForPage(t, "http://"+address+"/metrics", formatFailing(missing, 0), formatReady(production.Namespace)+" 1")

	for value, expected := range map[string]string{"dev,dev": "twice", "dev, production": "no spaces", "dev,,production": "not a namespace name"} {
		testenv.NewLadingCommand("controller", "--kubeconfig", dev.Kubeconfig, "--namespaces", value).RunExpectingFailure(t, expected)
	}
}

func TestPromoteFrom_DeploysOnlyAProvenDigest(t *testing.T) {
	t.Parallel()
	dev, production := hubenv.New(t, getSharedCluster()), hubenv.New(t, getSharedCluster())
	controller := startEnvironments(t, []string{dev.Namespace, production.Namespace})
	site := agentenv.New(t, getSharedCluster())
	// The name is unique, because status -A reads the namespaces of the other tests too.
	name := testenv.UniqueName("promoted")
	v1, v2, v3 := site.Push(name, settingsBundle("one")), site.Push(name, settingsBundle("two")), site.Push(name, settingsBundle("three"))
	promote := func(args ...string) testenv.Command {
		return production.Lading(append([]string{"promote", name, "--from", dev.Namespace}, args...)...)
	}
	devFleet := dev.AddOfflineClusters("lab", 1)
	store := production.AddOnlineClusters("store", 2)[0]

	dev.Lading("deploy", v1.Reference(), "--all-clusters", "--commit", "c0ffee").Run(t)
	dev.WaitForReason(name, v1alpha1.BundleNoTargetOnline)
	promote("--all-clusters").RunExpectingFailure(t, "is not proven in "+dev.Namespace, "has not completed", "status "+name+" -n "+dev.Namespace)
	devFleet.Connect(t, dev.Cluster)
	dev.WaitForReason(name, deployed)
	hubenv.ExpectContains(t, promote("--all-clusters", "--dry-run").Run(t), "created (dry run)", "changes for "+store.Name, "+  version: one")
	if err := production.Get(t.Context(), production.Key(name), &v1alpha1.Bundle{}); !apierrors.IsNotFound(err) {
		t.Fatalf("reading the Bundle after a dry run returned %v, expected NotFound", err)
	}
	promote("--cluster", store.Name, "--wait").Run(t)
	if spec := production.WaitForReason(name, deployed, counts{Ready: 1}).Spec; spec.Artifact != v1 || spec.Commit != "c0ffee" || spec.Cause != v1alpha1.CausePromote {
		t.Fatalf("the promoted spec is %+v", spec)
	}

	dev.Lading("deploy", v2.Reference(), "--wait").Run(t)
	var overview status.Overview
	testenv.Must(t, json.Unmarshal([]byte(production.Lading("status", "-A", name, "-o", "json").Run(t)), &overview))
	var awaiting *status.Promotion
	for _, environment := range overview.Environments {
		if environment.Namespace == production.Namespace {
			awaiting = environment.FindBundle(name).AwaitingPromotion
		}
	}
	if awaiting == nil || awaiting.Artifact != v2 || awaiting.From != dev.Namespace {
		t.Fatalf("%+v awaits promotion, expected %s", awaiting, v2.Digest)
	}

	// A failed revision in dev neither reaches production nor cancels the release of the one before it.
	devFleet.SetBehavior(simulator.NewDigestBehavior(v3.Digest, broken))
	dev.Lading("deploy", v3.Reference(), "--wait").RunExpectingFailure(t, "crash loop")
	promote().RunExpectingFailure(t, "crash loop", "--digest "+text.ShortDigest(v2.Digest))
	var preview struct {
		Changes []ladingclient.Change
		Diff    []struct{ Diff string }
	}
	testenv.Must(t, json.Unmarshal([]byte(promote("--digest", text.ShortDigest(v2.Digest), "--dry-run", "-o", "json").Run(t)), &preview))
	hubenv.ExpectContains(t, preview.Changes[0].Previous+preview.Diff[0].Diff, v1.Digest, "-  version: one", "+  version: two")
	promote("--digest", v2.Digest, "--wait").Run(t)

	dev.Lading("rollback", name, "--to", v1.Digest, "--wait").Run(t)
	controller.Stop()
	promote().RunExpectingFailure(t, "may be out of date", "the controller is down")
	if actual := store.ListStoredDigests(name); len(actual) != 2 || actual[1] != v2.Digest {
		t.Errorf("production has had %v, expected v1 and v2", actual)
	}
	production.Lading("promote", name, "--from", production.Namespace).RunExpectingFailure(t, "are both the namespace")
	production.Lading("promote", name, "--dry-run").RunExpectingFailure(t, "--dry-run needs --from")
	production.Lading("promote", name, "--from", "misspelled").RunExpectingFailure(t, "check the name, --from and --from-context")
}

func TestCluster_MovesBetweenEnvironmentsWithNothingRestarted(t *testing.T) {
	t.Parallel()
	dev, production := hubenv.New(t, getSharedCluster()), hubenv.New(t, getSharedCluster())
	startEnvironments(t, []string{dev.Namespace, production.Namespace})
	site := agentenv.New(t, getSharedCluster())
	v1, v2 := site.Push("web", settingsBundle("one")), site.Push("web", settingsBundle("two"))
	tools := site.Push("tools", map[string]string{"tools.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: tools, namespace: APPS}}"})
	// Both of dev's sequences are higher than production's.
	production.Lading("deploy", v1.Reference(), "--all-clusters").Run(t)
	agentFlags := dev.EnrollCluster("edge")
	_, err := ladingclient.UpdateObject(t.Context(), dev, dev.Key("edge"), func(cluster *v1alpha1.Cluster) error {
		metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, v1alpha1.FactsSequenceAnnotation, "4000000000000")
		return nil
	})
	testenv.Must(t, err)
	site.StartAgent(agentFlags...)
	dev.Lading("deploy", v1.Reference(), tools.Reference(), "--all-clusters", "--wait").Run(t)
	before := waitForSettings(t, site, "one")

	credential, err := os.ReadFile(production.EnrollCluster("edge")[1])
	testenv.Must(t, err)
	testenv.ReplaceFile(t, agentFlags[1], string(credential))
	if actual := production.WaitForReason("web", deployed, counts{Ready: 1}).Status.HighestSequence; actual != 0 {
		t.Errorf("status.highestSequence is %d, expected none", actual)
	}
	dev.Lading("cluster", "remove", "edge", "--yes").Run(t)
	production.WaitForPlacement("tools", "edge", func(p *status.Placement) bool { return p.State == "Orphaned" })
	release := site.WaitForReason("web", deployed)
	if after := waitForSettings(t, site, "one"); after.ResourceVersion != before.ResourceVersion || release.Status.Helm.Revision != 1 {
		t.Errorf("the move changed the ConfigMap from version %s to %s, and the Helm revision is %d", before.ResourceVersion, after.ResourceVersion, release.Status.Helm.Revision)
	}

	site.Agent.Stop()
	site.StartAgent(agentFlags...)
	production.WaitForHeartbeats("edge", 2)
	production.Lading("deploy", v1.Reference(), "--wait").Run(t)
	production.Lading("deploy", v2.Reference(), "--wait").Run(t)
	waitForSettings(t, site, "two")
}
