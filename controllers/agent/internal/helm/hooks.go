package helm

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"lading.dev/lading/controllers/agent/internal/apply"
	"lading.dev/lading/controllers/agent/internal/cluster"
	"lading.dev/lading/pkg/redact"
)

// hookOwnerAnnotation names the release that created a hook. Helm's ownership annotations are not set on hooks.
const hookOwnerAnnotation = "lading.dev/hook-of"

// hook is one hook of a revision, with the objects of its manifest.
type hook struct {
	definition *release.Hook
	objects    []*Object
}

// hasDeletePolicy applies Helm's default, which is before-hook-creation.
func (h hook) hasDeletePolicy(policy release.HookDeletePolicy) bool {
	if len(h.definition.DeletePolicies) == 0 {
		return policy == release.HookBeforeHookCreation
	}
	return slices.Contains(h.definition.DeletePolicies, policy)
}

// parseHooks returns the hooks of event in Helm's order: by weight, then by name, then by kind.
func (op *operation) parseHooks(definitions []*release.Hook, event release.HookEvent) ([]hook, error) {
	var hooks []hook
	for _, definition := range definitions {
		if !slices.Contains(definition.Events, event) {
			continue
		}
		objects, err := op.parseObjects(definition.Manifest, nil)
		if err != nil {
			return nil, redact.Errorf("%w %s: %w", ErrHook, definition.Path, err)
		}
		for _, object := range objects {
			cluster.SetMetadata(object.Unstructured, "annotations", hookOwnerAnnotation, op.formatOwner())
			object.entry.IsHook = true
			object.entry.IsUnlabeled = true
			object.entry.IsNew = object.hasGeneratedName
		}
		hooks = append(hooks, hook{definition: definition, objects: objects})
	}
	slices.SortStableFunc(hooks, func(a, b hook) int {
		return cmp.Or(cmp.Compare(a.definition.Weight, b.definition.Weight), cmp.Compare(a.definition.Name, b.definition.Name))
	})
	return hooks, nil
}

func (op *operation) listHookObjects() []*Object {
	var objects []*Object
	for _, hook := range slices.Concat(op.preHooks, op.postHooks, op.testHooks) {
		objects = append(objects, hook.objects...)
	}
	return objects
}

// runHooks runs hooks one at a time, and then applies their delete policies in reverse order.
func (op *operation) runHooks(ctx context.Context, hooks []hook) error {
	for i, hook := range hooks {
		err := op.runHook(ctx, hook)
		if errors.Is(err, ErrInterrupted) {
			return err
		}
		if err != nil {
			cleanupErr := errors.Join(op.deleteHooks(ctx, hooks[i:i+1], release.HookFailed), op.deleteHooks(ctx, hooks[:i], release.HookSucceeded))
			if cleanupErr != nil {
				slog.Warn("Failed to delete the hooks of a failed deploy", "release", op.Metadata.Bundle, "error", redact.Message(cleanupErr))
			}
			return err
		}
	}
	return op.deleteHooks(ctx, hooks, release.HookSucceeded)
}

func (op *operation) runHook(ctx context.Context, h hook) error {
	lastRun := &h.definition.LastRun
	*lastRun = release.HookExecution{StartedAt: time.Now(), Phase: release.HookPhaseFailed}
	defer func() { lastRun.CompletedAt = time.Now() }()
	for _, object := range h.objects {
		stored, err := op.writeHookObject(ctx, h, object)
		if err == nil && stored != nil {
			object.entry.UID = stored.GetUID()
			err = op.waitForHookObject(ctx, object, stored)
		}
		if err != nil {
			return wrapHookError(object, err)
		}
	}
	lastRun.Phase = release.HookPhaseSucceeded
	return nil
}

func wrapHookError(object *Object, err error) error {
	return redact.Errorf("%w %s %s: %w", ErrHook, object.GetKind(), object.GetName(), err)
}

func runsToCompletion(resource cluster.ResourceRef) bool {
	return resource.GroupKind() == cluster.KindJob || resource.GroupKind() == cluster.KindPod
}

// writeHookObject creates or updates object. It returns nil for a namespace that another client created, which it leaves unchanged.
func (op *operation) writeHookObject(ctx context.Context, h hook, object *Object) (*unstructured.Unstructured, error) {
	if object.notServedErr != nil {
		if err := op.waitForAnyKind(ctx, []*Object{object}); err != nil {
			return nil, err
		}
	}
	resource := object.Resource
	policy := op.getAdoptionPolicy()
	live, err := op.readObject(ctx, resource)
	if err := cmp.Or(err, checkHookOwner(policy, resource.ObjectRef, live)); err != nil {
		return nil, err
	}
	switch {
	case live == nil:
	case live.GetDeletionTimestamp() != nil:
		err = op.waitForDeletion(ctx, resource, live, op.getTimeout())
		live = nil
	case resource.GroupKind() == cluster.KindNamespace && !policy.mayAdoptAsHook(live):
		return nil, nil
	case h.hasDeletePolicy(release.HookBeforeHookCreation) || runsToCompletion(resource):
		// A Job or Pod left by a failure or a crash would not run again, so it is deleted whatever its delete policy.
		var result decision
		result, err = op.deleteHookObject(ctx, object, live.GetUID())
		if result != decisionKeep {
			live = nil
		}
	}
	if err != nil {
		return nil, err
	}
	if live == nil {
		return op.writeWithCurrentSchema(ctx, step{observedObject: observedObject{object: object}, action: actionCreate})
	}
	return apply.Update(ctx, op.Client, apply.Request{Ref: resource, Desired: object.Unstructured, Live: live})
}

func (op *operation) waitForHookObject(ctx context.Context, object *Object, stored *unstructured.Unstructured) error {
	if !runsToCompletion(object.Resource) {
		return op.waitForDefinedKinds(ctx, cluster.ListCRDKinds(object.Unstructured))
	}
	op.waitDeadline = time.Now().Add(op.getTimeout())
	return op.waitForObject(ctx, object.Resource, stored, op.getTimeout(), func(observation cluster.Observation) (string, error) {
		switch health := computeRunResult(observation, nil); health.State {
		case cluster.HealthFinished:
			return "", nil
		case cluster.HealthFailed:
			return "", redact.Errorf("it failed: %w", op.explainFailure(ctx, object, observation.Object, health.Message))
		}
		return op.describeWait(ctx, object, observation.Object, "the hook "+object.Resource.String()+" to finish"), nil
	})
}

// deleteHooks deletes the objects that this operation wrote for those of hooks that have policy.
func (op *operation) deleteHooks(ctx context.Context, hooks []hook, policy release.HookDeletePolicy) error {
	for _, hook := range slices.Backward(hooks) {
		for _, object := range hook.objects {
			if !hook.hasDeletePolicy(policy) || object.entry.UID == "" {
				continue
			}
			if _, err := op.deleteHookObject(ctx, object, object.entry.UID); err != nil {
				return wrapHookError(object, err)
			}
		}
	}
	return nil
}

// deleteHookObject deletes the object with uid, which the operation has written or may adopt, and waits until it is gone.
func (op *operation) deleteHookObject(ctx context.Context, object *Object, uid types.UID) (decision, error) {
	candidate := deletionCandidate{
		entry:             inventoryEntry{Entry: object.entry},
		isAdopted:         uid != object.entry.UID,
		hasExplicitPolicy: object.GetAnnotations()[release.HookDeleteAnnotation] != "",
	}
	candidate.entry.UID = uid
	result, live, err := op.deleteObject(ctx, deletionPolicy{cause: causeHook, owner: op.Owner}, object.Resource, candidate)
	if err != nil || result != decisionDelete {
		return result, err
	}
	return result, op.waitForDeletion(ctx, object.Resource, live, op.getTimeout())
}
