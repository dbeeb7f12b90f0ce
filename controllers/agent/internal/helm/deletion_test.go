package helm

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"lading.dev/lading/controllers/agent/internal/cluster"
	"lading.dev/lading/controllers/agent/internal/helm/storage"
	"lading.dev/lading/pkg/bundle/spec"
)

var (
	ownRelease    = cluster.Owner{Namespace: "shop", Name: "web"}
	otherRelease  = cluster.Owner{Namespace: "shop", Name: "other"}
	kindConfigMap = schema.GroupKind{Kind: "ConfigMap"}
	kindWidget    = schema.GroupKind{Group: "example.com", Kind: "Widget"}
	kindDeploy    = schema.GroupKind{Group: "apps", Kind: "Deployment"}
)

func newTestRef(kind schema.GroupKind, name string) cluster.ObjectRef {
	return cluster.ObjectRef{Group: kind.Group, Kind: kind.Kind, Namespace: "shop", Name: name}
}

// newLiveObject returns an object with the UID "live". owner may be the zero value.
func newLiveObject(kind schema.GroupKind, owner cluster.Owner) *unstructured.Unstructured {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(kind.WithVersion("v1"))
	live.SetUID("live")
	if owner != (cluster.Owner{}) {
		owner.SetOwnership(live, "lading")
	}
	return live
}

// newOwnedCandidate returns an object that ownRelease created.
func newOwnedCandidate(kind schema.GroupKind) deletionCandidate {
	entry := inventoryEntry{Entry: storage.Entry{ObjectRef: newTestRef(kind, "a"), UID: "live"}}
	return deletionCandidate{entry: entry, live: newLiveObject(kind, ownRelease)}
}

// deletionEdit changes one input of decideDeletion.
type deletionEdit func(*deletionPolicy, *deletionCandidate)

var deletionEdits = map[string]deletionEdit{
	"other owner": func(_ *deletionPolicy, c *deletionCandidate) { otherRelease.SetOwnership(c.live, "lading") },
	"no owner":    func(_ *deletionPolicy, c *deletionCandidate) { c.live.SetAnnotations(nil) },
	"no label":    func(_ *deletionPolicy, c *deletionCandidate) { c.live.SetLabels(nil) },
	"other UID":   func(_ *deletionPolicy, c *deletionCandidate) { c.entry.UID = "recorded" },
	"no UID":      func(_ *deletionPolicy, c *deletionCandidate) { c.entry.UID = "" },
	"helm CLI":    func(_ *deletionPolicy, c *deletionCandidate) { c.entry.IsUnlabeled = true },
	"new":         func(_ *deletionPolicy, c *deletionCandidate) { c.entry.IsNew = true },
	"guarded":     func(_ *deletionPolicy, c *deletionCandidate) { c.entry.isGuarded = true },
	"claimed": func(_ *deletionPolicy, c *deletionCandidate) {
		c.claimant = recipient{bundle: "other", owner: otherRelease}
	},
	"adopted":       func(_ *deletionPolicy, c *deletionCandidate) { c.isAdopted = true },
	"explicit":      func(_ *deletionPolicy, c *deletionCandidate) { c.hasExplicitPolicy = true },
	"in use":        func(_ *deletionPolicy, c *deletionCandidate) { c.isInUse = true },
	"empty":         func(p *deletionPolicy, _ *deletionCandidate) { p.isEmptyRender = true },
	"keepResources": func(p *deletionPolicy, _ *deletionCandidate) { p.keepResources = true },
	"reapplied": func(_ *deletionPolicy, c *deletionCandidate) {
		c.live.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: cluster.FieldManager}})
	},
	"keep policy": func(_ *deletionPolicy, c *deletionCandidate) {
		cluster.SetMetadata(c.live, "annotations", "helm.sh/resource-policy", " Keep")
	},
	"created": func(_ *deletionPolicy, c *deletionCandidate) {
		cluster.SetMetadata(c.live, "annotations", creatorAnnotation, ownRelease.String())
	},
	"delete options": func(p *deletionPolicy, _ *deletionCandidate) {
		p.options = spec.Options{DeleteCRDResources: new(true), DeleteNamespace: new(true), DeleteVolumeClaims: new(true)}
	},
}

func decideWithEdits(cause deletionCause, kind schema.GroupKind, edits []string) decision {
	policy := deletionPolicy{cause: cause, owner: ownRelease}
	candidate := newOwnedCandidate(kind)
	for _, name := range edits {
		deletionEdits[name](&policy, &candidate)
	}
	return decideDeletion(policy, candidate)
}

func TestDecideDeletion_FollowsTheRules(t *testing.T) {
	for _, test := range []struct {
		cause    deletionCause
		kind     schema.GroupKind
		edits    []string
		expected decision
	}{
		{causePrune, kindConfigMap, nil, decisionDelete},
		{causePrune, kindConfigMap, []string{"other owner"}, decisionIgnore},
		{causePrune, kindConfigMap, []string{"no owner"}, decisionIgnore},
		{causePrune, kindConfigMap, []string{"no label"}, decisionDelete},
		{causePrune, kindConfigMap, []string{"other UID"}, decisionIgnore},
		{causePrune, kindConfigMap, []string{"other UID", "reapplied"}, decisionDelete},
		{causePrune, kindConfigMap, []string{"no UID"}, decisionDelete},
		{causeRemoval, kindConfigMap, []string{"no UID", "no label", "reapplied"}, decisionIgnore},
		{causeRemoval, kindConfigMap, []string{"no UID", "no label", "helm CLI"}, decisionDelete},
		{causeUndo, kindConfigMap, nil, decisionPostpone},
		{causeUndo, kindConfigMap, []string{"new"}, decisionDelete},
		{causeUndo, cluster.KindPersistentVolumeClaim, []string{"new"}, decisionKeep},
		{causePrune, kindConfigMap, []string{"empty"}, decisionRefuseEmpty},
		{causePrune, kindConfigMap, []string{"empty", "claimed"}, decisionTransfer},
		{causePrune, kindConfigMap, []string{"guarded"}, decisionDelete},
		{causePrune, kindSecret, []string{"guarded"}, decisionBlock},
		{causePrune, kindStatefulSet, []string{"guarded"}, decisionBlock},
		{causePrune, kindWidget, []string{"guarded"}, decisionBlock},
		{causePrune, kindSecret, []string{"guarded", "claimed"}, decisionTransfer},
		{causePrune, kindSecret, []string{"guarded", "keep policy"}, decisionKeep},
		{causePrune, kindPersistentVolume, []string{"guarded", "delete options"}, decisionBlock},
		{causePrune, kindPersistentVolume, nil, decisionKeep},
		{causePrune, kindPersistentVolume, []string{"delete options"}, decisionDelete},
		{causeRemoval, cluster.KindCRD, nil, decisionKeep},
		{causeRemoval, cluster.KindNamespace, []string{"delete options", "created"}, decisionKeep},
		{causeRemoval, kindConfigMap, []string{"keepResources"}, decisionKeep},
		{causeRemoval, kindConfigMap, []string{"keepResources", "claimed"}, decisionTransfer},
		{causeNamespaceRemoval, cluster.KindNamespace, []string{"delete options"}, decisionIgnore},
		{causeNamespaceRemoval, cluster.KindNamespace, []string{"delete options", "created"}, decisionDelete},
		{causeNamespaceRemoval, cluster.KindNamespace, []string{"delete options", "created", "in use"}, decisionKeep},
		{causeReplace, kindSecret, []string{"keep policy"}, decisionDelete},
		{causeReplace, kindSecret, []string{"guarded"}, decisionBlock},
		{causeReplace, kindSecret, []string{"other owner"}, decisionIgnore},
		{causeReplace, kindSecret, []string{"other owner", "adopted"}, decisionDelete},
		{causeReplace, kindSecret, []string{"other UID", "adopted"}, decisionIgnore},
		{causeReplace, kindPersistentVolume, []string{"delete options"}, decisionKeep},
		{causeHook, cluster.KindJob, nil, decisionDelete},
		{causeHook, cluster.KindJob, []string{"no owner"}, decisionIgnore},
		{causeHook, cluster.KindCRD, []string{"explicit"}, decisionKeep},
		{causeHook, cluster.KindPersistentVolumeClaim, nil, decisionKeep},
		{causeHook, cluster.KindPersistentVolumeClaim, []string{"explicit"}, decisionDelete},
	} {
		if actual := decideWithEdits(test.cause, test.kind, test.edits); actual != test.expected {
			t.Errorf("cause %d, %s, %q: the decision is %d, expected %d", test.cause, test.kind, test.edits, actual, test.expected)
		}
	}
}

var testKinds = []schema.GroupKind{
	kindConfigMap, kindDeploy, kindSecret, kindStatefulSet, kindWidget,
	cluster.KindCRD, cluster.KindNamespace, cluster.KindPersistentVolumeClaim, kindPersistentVolume,
}

func TestDecideDeletion_NeverDeletesAgainstARule(t *testing.T) {
	random := rand.New(rand.NewPCG(17, 1))
	names := slices.Sorted(maps.Keys(deletionEdits))
	deletionCount := 0
	for range 20000 {
		cause := []deletionCause{causePrune, causeRemoval, causeUndo, causeReplace}[random.IntN(4)]
		kindIndex := random.IntN(len(testKinds))
		edits := slices.DeleteFunc(slices.Clone(names), func(string) bool { return random.IntN(5) > 0 })
		if decideWithEdits(cause, testKinds[kindIndex], edits) != decisionDelete {
			continue
		}
		deletionCount++
		has := func(name string) bool { return slices.Contains(edits, name) }
		isPruned := cause != causeReplace
		for rule, isViolated := range map[string]bool{
			"another owner's object stays":     (has("other owner") || has("no owner")) && (isPruned || !has("adopted")),
			"a copy with another UID stays":    has("other UID") && !has("reapplied"),
			"an undo deletes only new objects": cause == causeUndo && !has("new"),
			"an empty render prunes nothing":   cause == causePrune && has("empty"),
			"a facts change deletes no state":  (cause == causePrune || cause == causeReplace) && has("guarded") && kindIndex >= 2,
			"data stays by default":            kindIndex >= 5 && (!isPruned || !has("delete options")),
			"a claimed object is transferred":  isPruned && has("claimed"),
			"kept objects stay":                isPruned && (has("keep policy") || has("keepResources")),
		} {
			if isViolated {
				t.Fatalf("cause %d, %s, %q: the object is deleted, expected that %s", cause, testKinds[kindIndex], edits, rule)
			}
		}
	}
	if deletionCount < 500 {
		t.Fatalf("only %d inputs led to a deletion, expected at least 500", deletionCount)
	}
}

func TestPlanDeletionStages_DeletesCustomResourcesBeforeTheirOperator(t *testing.T) {
	var entries []inventoryEntry
	for _, kind := range []schema.GroupKind{kindDeploy, kindWidget, cluster.KindCRD, kindSecret} {
		entries = append(entries, newOwnedCandidate(kind).entry)
	}
	describeStages := func(cause deletionCause, entries []inventoryEntry) (actual string) {
		for _, stage := range planDeletionStages(cause, entries) {
			actual += fmt.Sprintf("%s:%t ", stage.entries[0].Kind, stage.isAwaited)
		}
		return actual
	}
	for expected, actual := range map[string]string{
		"Widget:true CustomResourceDefinition:true Deployment:false Secret:false ": describeStages(causePrune, entries),
		"Widget:false CustomResourceDefinition:false Secret:false ":                describeStages(causePrune, entries[1:]),
		"Widget:true CustomResourceDefinition:true Secret:false ":                  describeStages(causeRemoval, entries[1:]),
	} {
		if actual != expected {
			t.Errorf("the stages are %q, expected %q", actual, expected)
		}
	}
}
