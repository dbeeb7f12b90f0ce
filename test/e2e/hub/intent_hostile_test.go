package hub_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/artifacts"
	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/signature"
	"lading.dev/lading/pkg/api/v1alpha1"
	ladingclient "lading.dev/lading/pkg/client"
	"lading.dev/lading/pkg/target"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
	hubenv "lading.dev/lading/test/testenv/hub"
)

// closedOption makes a cluster with the label closed=true not deploy a bundle.
const closedOption = `targetCustomizations: [{name: closed, clusterSelector: {matchLabels: {closed: "true"}}, doNotDeploy: true}]`

// signedRevision is a digest, and the intent under which it was deployed.
type signedRevision struct{ digest, intent string }

// runSigned runs a command on hub with key, and returns the revision that it prints.
func runSigned(t *testing.T, hub *hubenv.Hub, key testenv.Key, args ...string) signedRevision {
	t.Helper()
	var changes []ladingclient.Change
	testenv.Must(t, json.Unmarshal([]byte(hub.Lading(append(args, "--key", key.Private, "-o", "json")...).Run(t)), &changes))
	_, intent, _ := strings.Cut(changes[0].Intent, "@")
	return signedRevision{digest: changes[0].Digest, intent: intent}
}

func newRegistryClient(t *testing.T) *registry.Client {
	registryClient, err := registry.NewClient(registry.Options{})
	testenv.Must(t, err)
	return registryClient
}

// hostileHub writes the Assignment of the cluster edge in place of a stopped controller.
type hostileHub struct {
	*hubenv.Hub
	t    *testing.T
	site *agentenv.Site
	// honest is the last Assignment that the controller wrote.
	honest   v1alpha1.AssignmentSpec
	sequence int64
}

func takeOverHub(t *testing.T, hub *hubenv.Hub, site *agentenv.Site) *hostileHub {
	hub.Controller.Stop()
	var assignment v1alpha1.Assignment
	testenv.Must(t, hub.Get(t.Context(), hub.Key("edge"), &assignment))
	return &hostileHub{Hub: hub, t: t, site: site, honest: assignment.Spec, sequence: time.Now().UnixMilli() + 1000}
}

// publishIntent signs intent for web in the hub's environment with a new sequence, except where intent has other values.
func (h *hostileHub) publishIntent(signer *signature.Signer, intent format.Intent) string {
	intent.Name = cmp.Or(intent.Name, "web")
	intent.Sequence = cmp.Or(intent.Sequence, h.sequence)
	intent.Environment = cmp.Or(intent.Environment, h.Namespace)
	stored, err := artifacts.PublishIntents(h.t.Context(), newRegistryClient(h.t), h.site.Registry.Host+"/bundles", []*format.Intent{&intent}, signer)
	testenv.Must(h.t, err)
	return stored[0].Reference.Digest.String()
}

// expectReason assigns only entry, with labels in place of the cluster's, and waits until the Report has reason for it.
func (h *hostileHub) expectReason(attack, reason string, entry v1alpha1.Entry, labels map[string]string) {
	h.t.Helper()
	h.sequence++
	entry.Sequence = max(entry.Sequence, h.sequence)
	entry.Repository = h.site.Registry.Host + "/bundles"
	_, err := ladingclient.UpdateObject(h.t.Context(), h, h.Key("edge"), func(assignment *v1alpha1.Assignment) error {
		assignment.Spec = *h.honest.DeepCopy()
		assignment.Spec.Entries = v1alpha1.Entries{entry}
		assignment.Spec.FactsSequence = h.sequence
		if labels != nil {
			assignment.Spec.Facts.Labels = labels
		}
		return nil
	})
	testenv.Must(h.t, err)
	testenv.WaitUntil(h.t, attack+" to have the reason "+reason, func() error {
		var report v1alpha1.Report
		testenv.Must(h.t, h.Get(h.t.Context(), h.Key("edge"), &report))
		if state := report.Status.ParseStates()[entry.Name]; !state.Describes(&entry) || state.Reason != reason || (reason == "" && !state.IsHealthy()) {
			return fmt.Errorf("the Report has %+v", state)
		}
		return nil
	})
}

// listConfigMaps returns the name, UID and version of each ConfigMap that the site's bundles have deployed.
func listConfigMaps(t *testing.T, site *agentenv.Site) string {
	var list corev1.ConfigMapList
	testenv.Must(t, site.List(t.Context(), &list, client.InNamespace(site.AppNamespace)))
	var lines []string
	for _, item := range list.Items {
		lines = append(lines, fmt.Sprint(item.Name, "=", item.Data["version"], " ", item.UID))
	}
	return strings.Join(lines, "\n")
}

func expectConfigMaps(t *testing.T, site *agentenv.Site, expected string) {
	t.Helper()
	if actual := listConfigMaps(t, site); actual != expected {
		t.Fatalf("expected the ConfigMaps\n%s\nactual\n%s", expected, actual)
	}
}

func TestIntents_RefuseAHostileHub(t *testing.T) {
	hub, site := startHub(t, "--offline-after", "1m"), agentenv.New(t, getSharedCluster())
	agentFlags := append(hub.EnrollCluster("edge", "--label", "env=prod", "--label", "tier=store"), "--label", "env=prod", "--require-intents")
	site.StartAgent(agentFlags...)
	hub.WaitForHeartbeats("edge", 1)
	deploy := func(name, version string, args ...string) signedRevision {
		reference := site.Push(name, newMember(name, version, closedOption)).Reference()
		return runSigned(t, hub, site.Key, append([]string{"deploy", reference, "--cluster-selector", "env=prod,tier=store", "--remove-untargeted"}, args...)...)
	}
	v1, v2, v3 := deploy("web", "v1"), deploy("web", "v2"), deploy("web", "v3", "--wait")
	oldTrust, newTrust := deploy("lading-trust", "v1"), deploy("lading-trust", "v2", "--no-fallback", "--wait")
	oldAgent, _ := deploy("lading-agent", "v1"), deploy("lading-agent", "v2", "--wait")
	installed := deploy("gone", "v1", "--wait")
	removal := runSigned(t, hub, site.Key, "remove", "gone", "--yes", "--wait")
	// An application takes the bundle cache, and then prunes it.
	single := deploy("cache", "v1", "--wait")
	deployShop := func(versions string) signedRevision {
		shop := site.PushApplication("shop", true, newMembers(versions, closedOption))
		return runSigned(t, hub, site.Key, "deploy", shop.Reference(), "--all-clusters", "--no-fallback", "--wait")
	}
	smallShop := deployShop("api=1 cache=2")
	shop := deployShop("api=1 db=1")
	site.WaitForReason("cache", v1alpha1.ReasonRemoved)
	running := listConfigMaps(t, site)
	helmRevision := site.WaitForReason("web", deployed).Status.Helm.Revision

	// The sequences must outlast the process and its cache.
	site.Agent.Stop()
	site.CacheDir = t.TempDir()
	site.StartAgent(agentFlags...)
	hostile := takeOverHub(t, hub, site)
	signer := agentenv.LoadSigner(t, site.Key)
	_, otherSigner := agentenv.NewSigner(t)
	old := digest.Digest(v1.digest)
	allClusters := json.RawMessage(`[{"clusterSelector":{}}]`)
	forDev := hostile.publishIntent(signer, format.Intent{Environment: "dev", Digest: old, Targets: allClusters})
	devRemoval := hostile.publishIntent(signer, format.Intent{Environment: "dev", Remove: true})
	forLab := hostile.publishIntent(signer, format.Intent{Digest: old, Targets: json.RawMessage(`[{"clusterName":"lab"}]`)})
	forLabel := hostile.publishIntent(signer, format.Intent{Digest: old, Targets: json.RawMessage(`[{"clusterSelector":{"matchLabels":{"env":"dev"}}}]`)})
	labRemoval := hostile.publishIntent(signer, format.Intent{Digest: old, Targets: allClusters, RemoveOrphans: true, RemoveFrom: []string{"lab"}})
	forged := hostile.publishIntent(otherSigner, format.Intent{Digest: old, Targets: allClusters, Sequence: format.MaxIntentSequence})
	// The cluster has never had this application, whose intent is an hour old.
	legacy := site.PushApplication("legacy", false, newMembers("web=v0", "")).Digest
	legacyIntent := hostile.publishIntent(signer, format.Intent{
		Name: "legacy", Digest: digest.Digest(legacy), Targets: allClusters, Sequence: hostile.sequence - time.Hour.Milliseconds(),
	})
	type entry = v1alpha1.Entry
	for _, attack := range []struct {
		name, reason string
		entry        entry
		labels       map[string]string
	}{
		{"an old revision", v1alpha1.ReasonIntentRequired, entry{Name: "web", Digest: v1.digest}, nil},
		{"an old revision with its intent", v1alpha1.ReasonStaleIntent, entry{Name: "web", Digest: v1.digest, Intent: v1.intent}, nil},
		{"an old revision with the newest intent", v1alpha1.ReasonDigestNotIntended, entry{Name: "web", Digest: v1.digest, Intent: v3.intent}, nil},
		{"a new name", v1alpha1.ReasonIntentRequired, entry{Name: "new", Digest: v1.digest}, nil},
		{"another name's intent", v1alpha1.ReasonIntentInvalid, entry{Name: "web", Digest: v1.digest, Intent: newTrust.intent}, nil},
		{"a bundle as the intent", v1alpha1.ReasonIntentInvalid, entry{Name: "web", Digest: v1.digest, Intent: v1.digest}, nil},
		{"another environment's intent", v1alpha1.ReasonWrongEnvironment, entry{Name: "web", Digest: v1.digest, Intent: forDev}, nil},
		{"a cluster outside the targets", v1alpha1.ReasonNotTargeted, entry{Name: "web", Digest: v1.digest, Intent: forLab}, map[string]string{target.DisplayNameLabel: "lab"}},
		{"a changed label", v1alpha1.ReasonNotTargeted, entry{Name: "web", Digest: v1.digest, Intent: forLabel}, map[string]string{"env": "dev"}},
		{"a removal", v1alpha1.ReasonIntentRequired, entry{Name: "web", Digest: v3.digest, Remove: true}, nil},
		{"a removal with the newest intent", v1alpha1.ReasonRemovalNotIntended, entry{Name: "web", Digest: v3.digest, Intent: v3.intent, Remove: true}, nil},
		{"another environment's removal", v1alpha1.ReasonWrongEnvironment, entry{Name: "web", Digest: v3.digest, Intent: devRemoval, Remove: true}, nil},
		{"removeUntargeted by a label", v1alpha1.ReasonRemovalNotIntended, entry{Name: "web", Digest: v3.digest, Intent: v3.intent, Remove: true}, map[string]string{}},
		{"another cluster's removeFrom", v1alpha1.ReasonRemovalNotIntended, entry{Name: "web", Digest: v3.digest, Intent: labRemoval, Remove: true}, map[string]string{}},
		{"facts that prepare removeUntargeted", v1alpha1.ReasonNotTargeted, entry{Name: "web", Digest: v3.digest, Intent: v3.intent}, map[string]string{}},
		{"a reinstall", v1alpha1.ReasonStaleIntent, entry{Name: "gone", Digest: installed.digest, Intent: installed.intent}, nil},
		{"a reinstall with the removal's intent", v1alpha1.ReasonDigestNotIntended, entry{Name: "gone", Digest: installed.digest, Intent: removal.intent}, nil},
		{"a huge sequence", v1alpha1.ReasonSequenceNotIntended, entry{Name: "web", Digest: v3.digest, Intent: v3.intent, Sequence: 1 << 52}, nil},
		{"a huge sequence with its own key", v1alpha1.ReasonIntentUntrusted, entry{Name: "web", Digest: v1.digest, Intent: forged, Sequence: 1 << 52}, nil},
		{"an old trust policy", v1alpha1.ReasonDigestNotIntended, entry{Name: "lading-trust", Digest: oldTrust.digest, Intent: newTrust.intent}, nil},
		{"an old agent", v1alpha1.ReasonStaleIntent, entry{Name: "lading-agent", Digest: oldAgent.digest, Intent: oldAgent.intent}, nil},
		{"an application's prune", v1alpha1.ReasonStaleIntent, entry{Name: "shop", Digest: smallShop.digest, Intent: smallShop.intent}, nil},
		{"an application's prune with the newest intent", v1alpha1.ReasonDigestNotIntended, entry{Name: "shop", Digest: smallShop.digest, Intent: shop.intent}, nil},
		{"an application's removal", v1alpha1.ReasonRemovalNotIntended, entry{Name: "shop", Digest: shop.digest, Intent: shop.intent, Remove: true}, nil},
		{"an old application that adopts a bundle", v1alpha1.ReasonStaleIntent, entry{Name: "legacy", Digest: legacy, Intent: legacyIntent}, nil},
		{"a member's downgrade", v1alpha1.ReasonApplicationMember, entry{Name: "db", Digest: v1.digest}, nil},
		// The single bundle db is not installed, so its removal is complete.
		{"a member's removal", v1alpha1.ReasonRemoved, entry{Name: "db", Digest: v1.digest, Remove: true}, nil},
		{"a pruned member's earlier intent", v1alpha1.ReasonStaleIntent, entry{Name: "cache", Digest: single.digest, Intent: single.intent}, nil},
		{"a redeploy", "", entry{Name: "web", Digest: v3.digest, Intent: v3.intent, Redeploy: 1}, nil},
	} {
		hostile.expectReason(attack.name, attack.reason, attack.entry, attack.labels)
		expectConfigMaps(t, site, running)
	}
	if actual := site.WaitForReason("web", deployed).Status.Helm.Revision; actual != helmRevision {
		t.Fatalf("expected the Helm revision %d, actual %d", helmRevision, actual)
	}

	closed := map[string]string{"tier": "store", "closed": "true"}
	hostile.expectReason("a member's doNotDeploy", v1alpha1.ReasonDeletionBlocked, entry{Name: "shop", Digest: shop.digest, Intent: shop.intent}, closed)
	hostile.expectReason("doNotDeploy", v1alpha1.ReasonDeletionBlocked, entry{Name: "web", Digest: v3.digest, Intent: v3.intent}, closed)
	hostile.expectReason("doNotDeploy with the fallback", v1alpha1.ReasonDeletionBlocked, entry{Name: "web", Digest: v2.digest, Intent: v3.intent}, closed)
	hostile.expectReason("the digest after its fallback", v1alpha1.ReasonFallbackUsed, entry{Name: "web", Digest: v3.digest, Intent: v3.intent}, nil)
	expectConfigMaps(t, site, running)

	// No refused sequence blocks the next intent.
	next := site.Push("web", newMember("web", "v4", closedOption))
	nextIntent := hostile.publishIntent(signer, format.Intent{Digest: digest.Digest(next.Digest), Targets: allClusters})
	hostile.expectReason("the next intent", "", entry{Name: "web", Digest: next.Digest, Intent: nextIntent}, nil)
	expectConfigMaps(t, site, strings.Replace(running, "web=v3", "web=v4", 1))
}
