package helm

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"lading.dev/lading/controllers/agent/internal/cluster"
	"lading.dev/lading/controllers/agent/internal/helm/storage"
	"lading.dev/lading/pkg/redact"
	"lading.dev/lading/pkg/text"
)

const (
	// maxNamedObjects bounds the number of objects in the message of a refusal.
	maxNamedObjects = 8
	// fleetBundleAnnotation is on the chart of every revision that Fleet deployed.
	fleetBundleAnnotation = "fleet.cattle.io/bundle-id"
	// generatedChartVersionPrefix starts the version of a chart that was generated from manifests or a kustomization.
	generatedChartVersionPrefix = "v0.0.0+s-"
)

// action is what a deploy does with one declared object.
type action uint8

const (
	actionSkip action = iota
	actionCreate
	// actionRecreate waits until a terminating object is gone, and creates it.
	actionRecreate
	actionUpdate
	// actionAdopt updates an object that the release did not own.
	actionAdopt
	// actionTransfer adopts an object that another Release no longer declares.
	actionTransfer
	// actionDefer plans the object again in a later pass, when its kind is served.
	actionDefer
)

// observedObject is a declared object with what is known of its live state.
type observedObject struct {
	object *Object
	// state comes from the drift monitor. Only if it is OwnershipUnknown has live been read.
	state OwnershipState
	// live is nil if the object does not exist.
	live *unstructured.Unstructured
	// droppedBy is the Helm release of another Release that no longer declares the object, or the zero value.
	droppedBy cluster.Owner
}

// adoptionPolicy says which existing objects a release may write.
type adoptionPolicy struct {
	owner cluster.Owner
	// bundle is the name of the Release.
	bundle        string
	predecessors  []cluster.Owner
	takeOwnership bool
	// isRollback means that an object of another owner is skipped, since it may have been transferred meanwhile.
	isRollback bool
	// transferring are the objects that a rollback leaves to other Releases.
	transferring sets.Set[cluster.ObjectRef]
	// inventory and previousHooks are the objects and the hooks of the earlier revisions.
	inventory     map[cluster.ObjectRef]inventoryEntry
	previousHooks map[hookID]bool
}

// hookID identifies a hook as a release record does.
type hookID struct{ kind, name string }

// planInput is everything that a deploy is planned from.
type planInput struct {
	adoption adoptionPolicy
	deletion deletionPolicy
	// objects are in install order. hooks are those that the deploy runs.
	objects, hooks []observedObject
	// stale are the existing objects that the revision drops, and whose deletion may be refused.
	stale []deletionCandidate
	// predecessorRefs are the objects of the Helm releases that are uninstalled after the deploy.
	predecessorRefs []cluster.ObjectRef
}

// step is the action for one declared object.
type step struct {
	observedObject
	action action
}

// planDeploy returns a step for each of input.objects, or the reason why the deploy must not start. It does no I/O.
func planDeploy(input planInput) ([]step, error) {
	if input.deletion.isEmptyRender && len(input.predecessorRefs) > 0 {
		return nil, newEmptyRenderError(input.predecessorRefs)
	}
	if err := checkDeletions(input.deletion, input.stale); err != nil {
		return nil, err
	}
	steps := make([]step, len(input.objects))
	for i, observed := range input.objects {
		action, err := planObject(input.adoption, observed)
		if err != nil {
			return nil, err
		}
		steps[i] = step{observedObject: observed, action: action}
	}
	for _, hook := range input.hooks {
		if err := checkHookOwner(input.adoption, hook.object.Resource.ObjectRef, hook.live); err != nil {
			return nil, err
		}
	}
	if !slices.ContainsFunc(slices.Concat(input.objects, input.hooks), func(o observedObject) bool { return !o.object.isServed() }) {
		return steps, nil
	}
	return steps, checkUnservedKinds(input)
}

func checkDeletions(policy deletionPolicy, stale []deletionCandidate) error {
	refused := map[decision][]cluster.ObjectRef{}
	for _, candidate := range stale {
		result := decideDeletion(policy, candidate)
		refused[result] = append(refused[result], candidate.entry.ObjectRef)
	}
	if refs := refused[decisionRefuseEmpty]; len(refs) > 0 {
		return newEmptyRenderError(refs)
	}
	if refs := refused[decisionBlock]; len(refs) > 0 {
		return newDeletionBlockedError("delete", refs)
	}
	return nil
}

// checkUnservedKinds returns an error for an unserved kind, unless a hook or a controller of the revision may define it.
func checkUnservedKinds(input planInput) error {
	isController := func(observed observedObject) bool {
		kind := observed.object.Resource.GroupKind()
		return observed.object.isServed() && (isWorkload(kind) || isCustomKind(kind) || kind == kindAPIService)
	}
	isDefinition := func(observed observedObject) bool { return observed.object.Resource.GroupKind() == cluster.KindCRD }
	declared := slices.Concat(input.objects, input.hooks)
	mayDefineKinds := slices.ContainsFunc(declared, isController) || slices.ContainsFunc(input.hooks, isDefinition)
	for _, observed := range declared {
		object := observed.object
		if !object.isServed() && (!mayDefineKinds || !isCustomKind(object.Resource.GroupKind())) {
			return &unservedKindError{object: object}
		}
	}
	return nil
}

// planObject returns the action for one object, or an ErrConflict.
func planObject(policy adoptionPolicy, observed observedObject) (action, error) {
	live := observed.live
	switch {
	case !observed.object.isServed():
		return actionDefer, nil
	case observed.state >= UpToDate || policy.transferring.Has(observed.object.Resource.ObjectRef):
		return actionSkip, nil
	case observed.state == Owned:
		return actionUpdate, nil
	case live == nil:
		return actionCreate, nil
	case live.GetDeletionTimestamp() != nil:
		return actionRecreate, nil
	}
	ref := observed.object.Resource.ObjectRef
	owner := cluster.GetOwner(live)
	hasOwner := owner != cluster.Owner{}
	_, isListed := policy.inventory[ref]
	switch {
	case owner == policy.owner && isListed:
		return actionUpdate, nil
	case policy.isOwnRelease(owner) || (!hasOwner && policy.mayAdoptUnowned(ref, live)):
		return actionAdopt, nil
	case policy.isRollback:
		return actionSkip, nil
	case policy.takeOwnership:
		return actionAdopt, nil
	case hasOwner && (owner == observed.droppedBy || live.GetAnnotations()[recipientAnnotation] == formatRecipient(policy.bundle, owner)):
		return actionTransfer, nil
	}
	return actionSkip, newConflictError(ref, live)
}

func (p adoptionPolicy) isOwnRelease(owner cluster.Owner) bool {
	return owner == p.owner || slices.Contains(p.predecessors, owner)
}

// mayAdoptUnowned reports whether the release may adopt live, which has no Helm ownership annotations.
func (p adoptionPolicy) mayAdoptUnowned(ref cluster.ObjectRef, live *unstructured.Unstructured) bool {
	if ref.GroupKind() == cluster.KindNamespace {
		// The first release to deploy creates a namespace, so declaring one must not depend on the order.
		return true
	}
	hookOwner := getAnnotatedOwner(live, hookOwnerAnnotation)
	if p.isOwnRelease(hookOwner) || p.isOwnRelease(getAnnotatedOwner(live, crdOwnerAnnotation)) {
		return true
	}
	if isHookObject(live) && hookOwner == (cluster.Owner{}) && p.previousHooks[hookID{kind: ref.Kind, name: ref.Name}] {
		return true
	}
	// The annotations were removed from an object of the release. With another UID, it is another client's object.
	entry := p.inventory[ref]
	return entry.UID == live.GetUID() || (entry.UID == "" && entry.isInstalled)
}

// checkHookOwner returns an ErrConflict if live, which may be nil, has the name of a hook and is neither a hook nor the release's.
// Namespaces and CRDs are shared, and such a hook does not delete them.
func checkHookOwner(policy adoptionPolicy, ref cluster.ObjectRef, live *unstructured.Unstructured) error {
	isShared := ref.GroupKind() == cluster.KindNamespace || ref.GroupKind() == cluster.KindCRD
	if live == nil || live.GetDeletionTimestamp() != nil || isShared || policy.mayAdoptAsHook(live) {
		return nil
	}
	return newConflictError(ref, live)
}

func (p adoptionPolicy) mayAdoptAsHook(live *unstructured.Unstructured) bool {
	return p.takeOwnership || isHookObject(live) || p.isOwnRelease(cluster.GetOwner(live))
}

// checkReleaseOwner returns an ErrConflict if history is that of another bundle, or of another chart that the helm CLI
// installed. chartName and chartVersion are those of the new revision.
func checkReleaseOwner(history storage.History, metadata storage.Metadata, chartName, chartVersion string) error {
	latest := history.Latest()
	if latest == nil || ptr.Deref(metadata.Options.Helm.TakeOwnership, false) {
		return nil
	}
	current := history.Ownership()
	if !current.IsManageableBy(metadata.Agent, metadata.Bundle) {
		return redact.Errorf("%w: Helm release %s belongs to the Release %s/%s; choose another helm.releaseName, or set helm.takeOwnership to adopt it",
			ErrConflict, latest.Owner(), current.Agent, current.Bundle)
	}
	installed := cmp.Or(history.LastSuccessful(), latest).Chart.Metadata
	isGenerated := func(version string) bool { return strings.HasPrefix(version, generatedChartVersionPrefix) }
	isSameChart := installed.Name == chartName && isGenerated(installed.Version) == isGenerated(chartVersion)
	// An unreadable record has no chart name.
	if current.Bundle != "" || isSameChart || installed.Name == "" || installed.Annotations[fleetBundleAnnotation] != "" || isUninstalled(latest) {
		return nil
	}
	return redact.Errorf("%w: Helm release %s is an installation of another chart, %s %s; choose another helm.releaseName, or set helm.takeOwnership to replace it",
		ErrConflict, latest.Owner(), installed.Name, installed.Version)
}

func formatRefs(refs []cluster.ObjectRef) string {
	names := make([]string, len(refs))
	for i, ref := range refs {
		names[i] = ref.String()
	}
	return text.JoinTruncated(names, maxNamedObjects)
}
