package helm

import (
	"cmp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/kube"
	release "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"

	"lading.dev/lading/controllers/agent/internal/cluster"
	"lading.dev/lading/pkg/bundle/spec"
)

var (
	kindAPIService       = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	kindIngress          = schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}
	kindPersistentVolume = schema.GroupKind{Kind: "PersistentVolume"}
	kindSecret           = schema.GroupKind{Kind: "Secret"}
	kindService          = schema.GroupKind{Kind: "Service"}
	kindStatefulSet      = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
)

// deletionCause is why an object is considered for deletion.
type deletionCause uint8

const (
	// causePrune means that the new revision does not declare the object.
	causePrune deletionCause = iota
	// causeRemoval means that the release is uninstalled.
	causeRemoval
	// causeUndo means that a failed install or upgrade is reverted.
	causeUndo
	// causeReplace means that force recreates an object that cannot be updated.
	causeReplace
	// causeHook means that a hook's delete policy applies.
	causeHook
	// causeNamespaceRemoval is the last step of an uninstall.
	causeNamespaceRemoval
)

// decision is the result of decideDeletion.
type decision uint8

const (
	// decisionIgnore means that the object is not the release's to delete or change.
	decisionIgnore decision = iota
	// decisionTransfer gives the object to the claimant.
	decisionTransfer
	// decisionKeep leaves the object on the cluster, and removes it from the release.
	decisionKeep
	// decisionPostpone leaves the object in the release, for a later revision or a removal to decide.
	decisionPostpone
	// decisionRefuseEmpty fails the deploy with ErrEmptyRender.
	decisionRefuseEmpty
	// decisionBlock fails the deploy with ErrDeletionBlocked.
	decisionBlock
	decisionDelete
)

// deletionPolicy is the input of decideDeletion that is the same for all objects.
type deletionPolicy struct {
	cause   deletionCause
	owner   cluster.Owner
	options spec.Options
	// keepResources applies to a removal, and to the undo of a first install.
	keepResources bool
	// isEmptyRender means that the new revision declares no object.
	isEmptyRender bool
}

// deletionCandidate is an existing object that is considered for deletion.
type deletionCandidate struct {
	entry inventoryEntry
	live  *unstructured.Unstructured
	// claimant is another Release that declares the object, or the zero value.
	claimant recipient
	// isAdopted means that the plan of this deploy adopts the object with entry.UID.
	isAdopted bool
	// hasExplicitPolicy means that the hook has a helm.sh/hook-delete-policy annotation.
	hasExplicitPolicy bool
	// isInUse means that the namespace contains another release, or one of its objects.
	isInUse bool
}

// decideDeletion decides every deletion of a deployed object. It does no I/O.
func decideDeletion(policy deletionPolicy, candidate deletionCandidate) decision {
	if !isDeletableBy(policy, candidate) {
		return decisionIgnore
	}
	kind := candidate.entry.GroupKind()
	isBlocked := candidate.entry.isGuarded && holdsState(kind)
	hasKeep := hasKeepPolicy(candidate.live.GetAnnotations())
	switch policy.cause {
	case causeHook:
		return chooseDecision(kind == cluster.KindCRD || (holdsData(kind) && !candidate.hasExplicitPolicy), decisionKeep)
	case causeNamespaceRemoval:
		return chooseDecision(!ptr.Deref(policy.options.DeleteNamespace, false) || hasKeep || candidate.isInUse, decisionKeep)
	case causeReplace:
		if holdsData(kind) {
			return decisionKeep
		}
		return chooseDecision(isBlocked, decisionBlock)
	}
	switch {
	case candidate.claimant != recipient{}:
		return decisionTransfer
	case policy.cause == causeUndo && !candidate.entry.IsNew:
		return decisionPostpone
	case policy.cause == causePrune && policy.isEmptyRender && !candidate.entry.IsHook:
		return decisionRefuseEmpty
	case policy.keepResources || hasKeep || isKeptByDefault(kind, policy.options):
		return decisionKeep
	}
	return chooseDecision(policy.cause == causePrune && isBlocked, decisionBlock)
}

// chooseDecision returns exception if isException is true, and otherwise decisionDelete.
func chooseDecision(isException bool, exception decision) decision {
	if isException {
		return exception
	}
	return decisionDelete
}

// isDeletableBy reports whether the release created or adopted the object, and still owns it.
func isDeletableBy(policy deletionPolicy, candidate deletionCandidate) bool {
	entry := candidate.entry
	live := candidate.live
	hasRecordedUID := entry.UID == live.GetUID()
	switch {
	case policy.cause == causeNamespaceRemoval:
		return getAnnotatedOwner(live, creatorAnnotation) == policy.owner
	case policy.cause == causeHook || policy.cause == causeReplace:
		return hasRecordedUID && (candidate.isAdopted || getPresentOwner(live, policy.cause == causeHook) == policy.owner)
	case getPresentOwner(live, entry.IsHook) != policy.owner:
		return false
	case hasRecordedUID:
		return true
	}
	// An object that an earlier removal kept has the release's annotations, but not the agent's label.
	_, isLabeled := live.GetLabels()[cluster.AgentLabel]
	// Drift correction, helm rollback and a deploy that crashed create objects whose UID is not recorded.
	return (isLabeled || entry.IsUnlabeled) && (entry.UID == "" || isWrittenByHelm(live))
}

// getPresentOwner returns the release that live names as its owner, or with isHook, as the one whose hook it is.
func getPresentOwner(live *unstructured.Unstructured, isHook bool) cluster.Owner {
	if isHook {
		return cmp.Or(cluster.GetOwner(live), getAnnotatedOwner(live, hookOwnerAnnotation))
	}
	return cmp.Or(cluster.GetOwner(live), getAnnotatedOwner(live, crdOwnerAnnotation))
}

// getAnnotatedOwner parses the annotation key of object, whose value is NAMESPACE/NAME.
func getAnnotatedOwner(object *unstructured.Unstructured, key string) cluster.Owner {
	namespace, name, _ := strings.Cut(object.GetAnnotations()[key], "/")
	return cluster.Owner{Namespace: namespace, Name: name}
}

// isWrittenByHelm distinguishes an object that the agent or the helm CLI wrote from a copy that has its annotations.
func isWrittenByHelm(live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == cluster.FieldManager
	})
}

func isKeptByDefault(kind schema.GroupKind, options spec.Options) bool {
	switch kind {
	case cluster.KindCRD:
		return !ptr.Deref(options.DeleteCRDResources, false)
	case cluster.KindPersistentVolumeClaim, kindPersistentVolume:
		return !ptr.Deref(options.DeleteVolumeClaims, false)
	}
	// Only causeNamespaceRemoval deletes a namespace.
	return kind == cluster.KindNamespace
}

// holdsData reports whether deleting an object of kind deletes other objects or a volume's content.
func holdsData(kind schema.GroupKind) bool {
	return isKeptByDefault(kind, spec.Options{})
}

// holdsState reports whether a change of cluster facts must not delete an object of kind.
// That includes the kinds that hold data, for a bundle that allows their deletion.
func holdsState(kind schema.GroupKind) bool {
	return kind == kindStatefulSet || kind == kindSecret || isCustomKind(kind) || holdsData(kind)
}

func isCustomKind(kind schema.GroupKind) bool {
	return !scheme.Scheme.IsGroupRegistered(kind.Group) && kind.Group != cluster.KindCRD.Group && kind.Group != kindAPIService.Group
}

// isWorkload reports whether an object of kind runs containers, and so may be a controller.
func isWorkload(kind schema.GroupKind) bool {
	return kind.Group == "apps" || kind == cluster.KindJob || kind == cluster.KindPod
}

func hasKeepPolicy(annotations map[string]string) bool {
	return strings.EqualFold(strings.TrimSpace(annotations[kube.ResourcePolicyAnno]), kube.KeepPolicy)
}

// isHookObject reports whether any Helm client created live as a hook.
func isHookObject(live *unstructured.Unstructured) bool {
	return live.GetAnnotations()[release.HookAnnotation] != "" && cluster.GetOwner(live) == cluster.Owner{}
}
