package hub_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"lading.dev/lading/artifacts"
	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/pkg/api/v1alpha1"
	ladingclient "lading.dev/lading/pkg/client"
	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/rollout"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
	hubenv "lading.dev/lading/test/testenv/hub"
)

// newRollbackBundle is settingsBundle with automatic rollback. If isBroken is true, the API server rejects it.
func newRollbackBundle(version string, isBroken bool) map[string]string {
	files := settingsBundle(version)
	files["lading.yaml"] += "rolloutStrategy: {onFailure: Rollback}\n"
	if isBroken {
		files["broken.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: broken}, data: {'not a key': x}}\n"
	}
	return files
}

func waitForPlacementReason(hub *hubenv.Hub, reason string) {
	hub.WaitForPlacement("web", "edge", func(p *status.Placement) bool { return p.Reason == reason })
}

func TestIntents_RollBackWithNoKeyAndCatchUp(t *testing.T) {
	hub, site := startHub(t), agentenv.New(t, getSharedCluster())
	agentFlags := hub.EnrollCluster("edge", "--label", "env=prod")
	site.StartAgent(agentFlags...)
	hub.WaitForHeartbeats("edge", 1)
	push := func(version string, isBroken bool) string {
		return site.Push("web", newRollbackBundle(version, isBroken)).Reference()
	}
	v1, v2 := push("v1", false), push("v2", false)
	hub.Lading("deploy", v1, "--cluster-selector", "env=prod", "--wait").Run(t)
	hubenv.ExpectContains(t, hub.Lading("status").Run(t), "Unprotected names, which have no intent: web", "do not require intents: edge")
	hubenv.ExpectContains(t, hub.Lading("doctor").RunUnchecked(t).Stdout, "no intent, and are unprotected: web", "--require-intents")

	hub.Lading("deploy", v1, "--key", site.Key.Private).RunExpectingFailure(t, "the hub's are not trusted", "--cluster-selector")
	first := runSigned(t, hub, site.Key, "deploy", v1, "--cluster-selector", "env=prod", "--wait")
	if repeated := runSigned(t, hub, site.Key, "deploy", v1); repeated != first {
		t.Fatalf("expected a repeated deploy to keep %v, actual %v", first, repeated)
	}
	if actual := site.WaitForReason("web", deployed).Status.Helm.Revision; actual != 1 {
		t.Fatalf("expected the first intent to cause no Helm upgrade, actual revision %d", actual)
	}
	for _, args := range [][]string{{"deploy", v2}, {"redeploy", "web"}, {"remove", "web", "--yes"}} {
		hub.Lading(args...).RunExpectingFailure(t, "must be signed", "--key")
	}

	runSigned(t, hub, site.Key, "deploy", push("broken", true))
	hub.WaitForReason("web", v1alpha1.BundleRolledBack, counts{Waiting: 1})
	waitForSettings(t, site, "v1")
	hub.Lading("resume", "web").RunExpectingFailure(t, "rolled back from this digest", "--key")
	runSigned(t, hub, site.Key, "deploy", v2, "--wait")
	hub.Lading("rollback", "web", "--wait").Run(t)
	waitForSettings(t, site, "v1")
	runSigned(t, hub, site.Key, "deploy", v2, "--undo-rollback", "--no-fallback", "--wait")
	waitForSettings(t, site, "v2")
	hub.Lading("rollback", "web", "--to", first.digest).RunExpectingFailure(t, "not the intent's fallback", "--key")
	runSigned(t, hub, site.Key, "rollback", "web", "--to", first.digest[7:19], "--wait")
	waitForSettings(t, site, "v1")

	site.Agent.Stop()
	for version := range 5 {
		runSigned(t, hub, site.Key, "deploy", push(fmt.Sprint("offline", version), false))
	}
	runSigned(t, hub, site.Key, "redeploy", "web")
	site.StartAgent(agentFlags...)
	waitForSettings(t, site, "offline4")
	hub.WaitForReason("web", deployed, counts{Ready: 1})

	var records []ladingclient.IntentRecord
	testenv.Must(t, json.Unmarshal([]byte(hub.Lading("history", "web", "--intents", "--public-key", site.Key.Public, "-o", "json").Run(t)), &records))
	if len(records) != 11 || records[0].Cause != "redeploy" || records[10].Reference.Digest.String() != first.intent || !records[10].Verified {
		t.Fatalf("expected 11 intents that end with %s, actual %+v", first.intent, records)
	}
	hubenv.ExpectContains(t, hub.Lading("history", "web").Run(t), first.intent[7:19], records[10].Signers[0], "not verified")

	// A label is the hub's, so the cluster's removal needs an intent that names it.
	hub.SetClusterLabel("edge", "env", "retired")
	hub.WaitForPlacement("web", "edge", func(p *status.Placement) bool { return p.State == rollout.Orphaned })
	runSigned(t, hub, site.Key, "remove", "web", "--orphans", "--yes")
	waitForPlacementReason(hub, v1alpha1.ReasonRemovalNotIntended)
	runSigned(t, hub, site.Key, "remove", "web", "--orphans", "--cluster", "edge", "--yes")
	testenv.WaitUntil(t, "the removal", func() error {
		if remaining := listConfigMaps(t, site); remaining != "" || len(hub.ReadView().Cluster("edge").Placements) > 0 {
			return fmt.Errorf("the cluster has %q", remaining)
		}
		return nil
	})

	// The name stays protected with no Release and no Bundle, although the agent does not require intents.
	testenv.Must(t, hub.Delete(t.Context(), &v1alpha1.Bundle{Namespace: hub.Namespace, Name: "web"}))
	hub.Lading("deploy", v1, "--all-clusters", "--wait").RunExpectingFailure(t, v1alpha1.ReasonIntentRequired)
}

func TestIntents_NeedTheirOwnSignersAndSurviveAStolenKey(t *testing.T) {
	hub, site := startHub(t, "--offline-after", "1m"), agentenv.New(t, getSharedCluster())
	release, _ := agentenv.NewSigner(t)
	review, _ := agentenv.NewSigner(t)
	stolen, stolenSigner := agentenv.NewSigner(t)
	formatPolicy := func(threshold int, releaseKeys ...string) string {
		return fmt.Sprintf(`signers: [{name: ci, keys: [%s], bundles: ["*"]}]
deployers: [{name: release, keys: [%s], bundles: ["*"]}, {name: review, keys: [%s], bundles: ["*"]}]
thresholds: [{bundles: [web], deployers: %d}, {bundles: [db], deployers: 2}]`, site.Key.Public, strings.Join(releaseKeys, ", "), review.Public, threshold)
	}
	policy := filepath.Join(testenv.WriteTree(t, map[string]string{"trust.yaml": formatPolicy(2, release.Public, stolen.Public)}), "trust.yaml")
	site.StartAgent(append(hub.EnrollCluster("edge"), "--trust", policy, "--environment", hub.Namespace)...)
	hub.WaitForHeartbeats("edge", 1)
	v1 := site.Push("web", settingsBundle("v1"))
	hub.Lading("deploy", v1.Reference(), "--all-clusters", "--key", site.Key.Private, "--wait").RunExpectingFailure(t, v1alpha1.ReasonIntentUntrusted, "ci, who may build")
	hub.Lading("deploy", v1.Reference(), "--key", release.Private).RunExpectingFailure(t, "--public-key or --trust")
	first := runSigned(t, hub, release, "deploy", v1.Reference(), "--public-key", site.Key.Public)
	waitForPlacementReason(hub, v1alpha1.ReasonAwaitingSignature)
	testenv.NewLadingCommand("sign", v1.Repository+"@"+first.intent, "--key", review.Private).Run(t)
	waitForSettings(t, site, "v1")
	hubenv.ExpectContains(t, hub.Lading("history", "web", "--intents", "--trust", policy).Run(t), "release, review")

	testenv.ReplaceFile(t, policy, formatPolicy(1, release.Public, stolen.Public))
	hostile := takeOverHub(t, hub, site)
	forged := hostile.publishIntent(stolenSigner, format.Intent{Digest: digest.Digest(v1.Digest), Targets: json.RawMessage(`[{"clusterSelector":{}}]`), Sequence: 1 << 51})
	hostile.expectReason("a stolen key", "", v1alpha1.Entry{Name: "web", Digest: v1.Digest, Intent: forged}, nil)
	hub.Start("--offline-after", "1m")
	runSigned(t, hub, release, "deploy", site.Push("web", settingsBundle("v2")).Reference())
	waitForPlacementReason(hub, v1alpha1.ReasonStaleIntent)
	testenv.ReplaceFile(t, policy, formatPolicy(1, release.Public))
	waitForSettings(t, site, "v2")

	// An application does not lower the threshold of its member.
	shop := site.PushApplication("shop", false, newMembers("db=1", ""))
	shopIntent := shop.Repository + "@" + runSigned(t, hub, release, "deploy", shop.Reference(), "--all-clusters").intent
	site.WaitForReason("shop", v1alpha1.ReasonAwaitingSignature, "member db")
	hubenv.ExpectContains(t, testenv.NewLadingCommand("inspect", shopIntent).Run(t), "environment: "+hub.Namespace, "digest: "+shop.Digest, "clusterSelector")
	testenv.NewLadingCommand("sign", shopIntent, "--key", review.Private).Run(t)
	site.WaitForReason("db", deployed)
}

// The hub has no controller here: the test writes the Bundle's spec and status.
func TestIntents_NeverSignWhatTheHubSays(t *testing.T) {
	t.Parallel()
	hub, site := hubenv.New(t, getSharedCluster()), agentenv.New(t, getSharedCluster())
	var pushed []v1alpha1.Artifact
	for version := range 5 {
		pushed = append(pushed, site.Push("web", settingsBundle(fmt.Sprint("v", version))))
	}
	ancient, repository := pushed[0], pushed[0].Repository
	readIntent := func(revision signedRevision) *artifacts.StoredIntent {
		intent, err := artifacts.PullIntent(t.Context(), newRegistryClient(t), repository, revision.intent)
		testenv.Must(t, err)
		return intent
	}
	tamper := func(mutate func(*v1alpha1.Bundle)) {
		testenv.Must(t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
			var bundle v1alpha1.Bundle
			testenv.Must(t, hub.Get(t.Context(), hub.Key("web"), &bundle))
			mutate(&bundle)
			bundleStatus := bundle.Status
			testenv.Must(t, hub.Update(t.Context(), &bundle))
			bundle.Status = bundleStatus
			return hub.Status().Update(t.Context(), &bundle)
		}))
	}
	oldest := runSigned(t, hub, site.Key, "deploy", ancient.Reference(), "--all-clusters")
	runSigned(t, hub, site.Key, "deploy", pushed[1].Reference(), "--cluster", "lab")
	newest := readIntent(runSigned(t, hub, site.Key, "deploy", pushed[2].Reference()))
	falseRevision := v1alpha1.Revision{Artifact: ancient, Sequence: 1, Outcome: v1alpha1.OutcomeComplete}
	falsify := func(bundle *v1alpha1.Bundle) {
		bundle.Spec.Intent = oldest.intent
		bundle.Spec.Fallback = ancient.Digest
		bundle.Spec.Targets = []v1alpha1.Target{{ClusterSelector: &metav1.LabelSelector{}}}
		bundle.Spec.Pins = []v1alpha1.Pin{{Cluster: "lab", Artifact: ancient}}
		bundle.Spec.RemoveUntargeted = true
		bundle.Spec.Redeploy = 5
		bundle.Spec.Sequence = 1 << 52
		bundle.Status.Proven = &falseRevision
		bundle.Status.History = []v1alpha1.Revision{falseRevision}
	}
	tamper(falsify)
	hub.Lading("redeploy", "web", "--key", site.Key.Private).RunExpectingFailure(t, "differs from its newest intent")
	actual := readIntent(runSigned(t, hub, site.Key, "deploy", pushed[3].Reference()))
	expected := *newest.Intent
	expected.Sequence = actual.Sequence
	expected.Digest = digest.Digest(pushed[3].Digest)
	expected.Fallback = newest.Digest
	expected.Previous = newest.Reference.Digest
	expected.Index = 4
	if fmt.Sprint(*actual.Intent) != fmt.Sprint(expected) || actual.Sequence > 1<<42 || actual.Sequence <= newest.Sequence {
		t.Fatalf("expected %+v, actual %+v", expected, *actual.Intent)
	}
	hub.Lading("rollback", "web", "--key", site.Key.Private).RunExpectingFailure(t, "only the hub says", "--to")

	unsigned := v1alpha1.Revision{Artifact: pushed[4], Sequence: 2}
	tamper(func(bundle *v1alpha1.Bundle) { bundle.Status.History = []v1alpha1.Revision{unsigned} })
	hub.Lading("rollback", "web", "--to", unsigned.Digest[7:19], "--key", site.Key.Private).RunExpectingFailure(t, "only the hub says")
	for _, mutate := range []func(*v1alpha1.BundleSpec){
		func(spec *v1alpha1.BundleSpec) { spec.Remove = true },
		func(spec *v1alpha1.BundleSpec) { spec.Remove, spec.Digest = false, ancient.Digest },
	} {
		tamper(func(bundle *v1alpha1.Bundle) { mutate(&bundle.Spec) })
		hub.Lading("resume", "web", "--key", site.Key.Private).RunExpectingFailure(t, "differs from its newest intent")
	}

	// A copy of an intent has every digest that it allows, and is no base for another intent.
	mirror := site.Registry.Host + "/mirror"
	copied := strings.Fields(testenv.NewLadingCommand("copy", repository+"@"+oldest.intent, mirror).Run(t))
	if !slices.Equal(copied, []string{mirror + "@" + ancient.Digest}) {
		t.Fatalf("expected the intent's digest to be copied, actual %v", copied)
	}
	testenv.NewLadingCommand("verify", copied[0], mirror+"@"+oldest.intent, "--public-key", site.Key.Public).Run(t)
	tamper(func(bundle *v1alpha1.Bundle) {
		falsify(bundle)
		bundle.Spec.Repository = mirror
	})
	hub.Lading("redeploy", "web", "--key", site.Key.Private).RunExpectingFailure(t, "is a copy from")
}
