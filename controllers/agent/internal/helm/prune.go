package helm

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"

	"lading.dev/lading/controllers/agent/internal/cluster"
	"lading.dev/lading/pkg/parallel"
	"lading.dev/lading/pkg/redact"
	"lading.dev/lading/pkg/render"
)

// pruneResult is what was done with one entry of the inventory.
type pruneResult struct {
	entry    inventoryEntry
	resource cluster.ResourceRef
	decision decision
	// live is the object that decision is about, or nil if it did not exist.
	live *unstructured.Unstructured
}

// pruneStale prunes the stale objects that match, and removes them from op.stale.
func (op *operation) pruneStale(ctx context.Context, matches func(inventoryEntry) bool) error {
	selected := slices.DeleteFunc(slices.Clone(op.stale), func(entry inventoryEntry) bool { return !matches(entry) })
	results, err := op.pruneEntries(ctx, op.getPrunePolicy(), selected)
	if err != nil {
		return err
	}
	op.stale = slices.DeleteFunc(op.stale, matches)
	for _, result := range results {
		if result.decision == decisionPostpone {
			op.stale = append(op.stale, result.entry)
		}
	}
	return nil
}

// pruneEntries prunes entries, which are in install order, stage by stage.
func (op *operation) pruneEntries(ctx context.Context, policy deletionPolicy, entries []inventoryEntry) ([]pruneResult, error) {
	var all []pruneResult
	for _, stage := range planDeletionStages(policy.cause, entries) {
		results, errs := parallel.MapAll(maxConcurrentRequests, stage.entries, func(entry inventoryEntry) (pruneResult, error) {
			return op.pruneEntry(ctx, policy, entry)
		})
		if err := cmp.Or(errs...); err != nil {
			return nil, err
		}
		all = append(all, results...)
		for _, result := range results {
			// The API server adds a finalizer to a CRD when it is deleted.
			if stage.isAwaited && result.decision == decisionDelete && (len(result.live.GetFinalizers()) > 0 || result.entry.GroupKind() == cluster.KindCRD) {
				if err := op.waitForDeletion(ctx, result.resource, result.live, op.getTimeout()); err != nil {
					return nil, err
				}
			}
		}
	}
	return all, nil
}

// deletionStage is a set of objects that are deleted in parallel.
type deletionStage struct {
	entries []inventoryEntry
	// isAwaited means that their finalizers must finish before the next stage starts.
	isAwaited bool
}

// planDeletionStages orders entries for deletion: custom resources, then CRDs with their other instances, then the other
// kinds in reverse install order. The first two are awaited if their operator, or on removal anything that it may need, follows.
func planDeletionStages(cause deletionCause, entries []inventoryEntry) []deletionStage {
	var custom, definitions, others []inventoryEntry
	for _, entry := range entries {
		switch kind := entry.GroupKind(); {
		case isCustomKind(kind):
			custom = append(custom, entry)
		case kind == cluster.KindCRD:
			definitions = append(definitions, entry)
		default:
			others = append(others, entry)
		}
	}
	isAwaited := slices.ContainsFunc(others, func(entry inventoryEntry) bool { return cause == causeRemoval || isWorkload(entry.GroupKind()) })
	stages := []deletionStage{{entries: custom, isAwaited: isAwaited}, {entries: definitions, isAwaited: isAwaited}}
	// Entries of several revisions are not sorted.
	slices.SortStableFunc(others, func(a, b inventoryEntry) int { return render.GetInstallRank(a.Kind) - render.GetInstallRank(b.Kind) })
	for _, batch := range slices.Backward(splitByKind(others, func(entry inventoryEntry) string { return entry.Kind })) {
		stages = append(stages, deletionStage{entries: batch})
	}
	return stages
}

func (op *operation) pruneEntry(ctx context.Context, policy deletionPolicy, entry inventoryEntry) (pruneResult, error) {
	candidate, resource, err := op.readCandidate(ctx, entry)
	result := pruneResult{entry: entry, resource: resource}
	// An entry that was stored while its kind was not served may name a declared object under another namespace.
	isDeclared := func(object *Object) bool { return object.Resource.ObjectRef == resource.ObjectRef }
	if err != nil || candidate.live == nil || slices.ContainsFunc(op.objects, isDeclared) {
		return result, err
	}
	result.decision, result.live, err = op.deleteObject(ctx, policy, resource, candidate)
	return result, err
}

// readCandidate reads the object of entry. The candidate's live is nil if the object does not exist.
func (op *operation) readCandidate(ctx context.Context, entry inventoryEntry) (deletionCandidate, cluster.ResourceRef, error) {
	candidate := deletionCandidate{entry: entry, claimant: op.Peer.findClaimant(entry.ObjectRef)}
	resource, err := resolveAnyVersion(op.discovery, entry.ObjectRef)
	if err == nil {
		candidate.live, err = op.readObject(ctx, resource)
	}
	if candidate.live != nil || !isCustomKind(entry.GroupKind()) {
		return candidate, resource, ignoreNotServed(err)
	}
	// The cached API version may have been removed while the object still exists.
	discovery, err := op.deployer.Cluster.Discover(ctx, time.Since(op.startedAt))
	if err != nil {
		return candidate, resource, err
	}
	resource, err = resolveAnyVersion(discovery, entry.ObjectRef)
	if err == nil {
		candidate.live, err = op.readObject(ctx, resource)
	}
	return candidate, resource, ignoreNotServed(err)
}

func ignoreNotServed(err error) error {
	if errors.Is(err, cluster.ErrNotServed) {
		return nil
	}
	return err
}

// deleteObject executes the decision of decideDeletion, and returns it with the object that it is about.
// It reads the object if candidate.live is nil. The decision for an object that does not exist is decisionIgnore.
//
// Each write has the UID and the resource version as preconditions, so it cannot affect an object that was replaced or
// changed its owner after the decision.
func (r *Release) deleteObject(
	ctx context.Context, policy deletionPolicy, resource cluster.ResourceRef, candidate deletionCandidate,
) (result decision, live *unstructured.Unstructured, err error) {
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() (err error) {
		result = decisionIgnore
		if candidate.live == nil {
			candidate.live, err = r.readObject(ctx, resource)
		}
		live = candidate.live
		if live == nil {
			return err
		}
		candidate.claimant = r.Peer.findClaimant(resource.ObjectRef)
		result = decideDeletion(policy, candidate)
		err = r.executeDecision(ctx, policy.cause, result, resource, candidate)
		candidate.live = nil
		return err
	})
	switch {
	case apierrors.IsNotFound(err):
		return decisionIgnore, nil, nil
	case err == nil || result == decisionBlock || result == decisionRefuseEmpty:
		return result, live, err
	}
	return result, live, redact.Errorf("delete %s: %w", resource, err)
}

func (r *Release) executeDecision(ctx context.Context, cause deletionCause, result decision, resource cluster.ResourceRef, candidate deletionCandidate) error {
	live := candidate.live
	switch {
	case result == decisionIgnore || result == decisionPostpone || live.GetDeletionTimestamp() != nil:
		return nil
	case result == decisionRefuseEmpty:
		return newEmptyRenderError([]cluster.ObjectRef{resource.ObjectRef})
	case result == decisionBlock:
		return newDeletionBlockedError("delete", []cluster.ObjectRef{resource.ObjectRef})
	case result == decisionDelete:
		return r.Client.DeleteUnchanged(ctx, resource, live)
	case result == decisionTransfer:
		return r.Client.PatchMetadata(ctx, resource, newTransferPatch(live, candidate.claimant))
	case cause == causePrune || cause == causeRemoval || cause == causeUndo:
		// Helm's annotations stay, so that the same release can adopt the object again without helm.takeOwnership.
		return r.Client.PatchMetadata(ctx, resource, map[string]any{
			"resourceVersion": live.GetResourceVersion(),
			"labels":          map[string]any{cluster.AgentLabel: nil},
			"annotations":     map[string]any{crdOwnerAnnotation: nil},
		})
	}
	return nil
}

// newTransferPatch returns the metadata patch that makes claimant the owner of live.
func newTransferPatch(live *unstructured.Unstructured, claimant recipient) map[string]any {
	annotations := map[string]string{crdOwnerAnnotation: claimant.owner.String()}
	if cluster.GetOwner(live) != (cluster.Owner{}) {
		owned := &unstructured.Unstructured{Object: map[string]any{}}
		claimant.owner.SetOwnership(owned, "")
		annotations = owned.GetAnnotations()
		annotations[recipientAnnotation] = formatRecipient(claimant.bundle, claimant.owner)
	}
	return map[string]any{"resourceVersion": live.GetResourceVersion(), "annotations": annotations}
}
