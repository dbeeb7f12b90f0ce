package helm

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"lading.dev/lading/controllers/agent/internal/apply"
	"lading.dev/lading/controllers/agent/internal/cluster"
	"lading.dev/lading/controllers/agent/internal/helm/storage"
	"lading.dev/lading/pkg/parallel"
	"lading.dev/lading/pkg/redact"
)

const (
	// schemaUpdateTimeout is how long an API server may keep validating against a CRD's previous schema.
	schemaUpdateTimeout = 5 * time.Second
	schemaRetryInterval = 200 * time.Millisecond
	// maxReplanCount bounds how often one object is planned again because another client created or deleted it.
	maxReplanCount = 3
)

// planAndExecute plans the revision, stores it as pending, executes the plan, and stores the result.
func (op *operation) planAndExecute(ctx context.Context) error {
	steps, err := op.makePlan(ctx)
	if err != nil {
		return err
	}
	if op.BeforeWrite != nil {
		if err := op.BeforeWrite(ctx, op.listChangedObjects(steps)); err != nil {
			return err
		}
	}
	if err := op.loadPrevious(ctx); err != nil {
		return err
	}
	for _, step := range steps {
		entry := &step.object.entry
		_, isListed := op.inventory.entries[entry.ObjectRef]
		entry.IsNew = entry.IsNew || (step.action == actionCreate && !isListed)
	}
	hadNamespaceMetadata := op.hasNamespaceMetadata()
	if err := op.createRecord(ctx); err != nil {
		return err
	}
	return op.recordResult(ctx, RecoverPanic(func() error { return op.executePlan(ctx, steps, hadNamespaceMetadata) }))
}

// listChangedObjects returns the hooks, and the objects that steps write.
func (op *operation) listChangedObjects(steps []step) []*unstructured.Unstructured {
	var changed []*unstructured.Unstructured
	for _, step := range steps {
		if step.action != actionSkip {
			changed = append(changed, step.object.Unstructured)
		}
	}
	for _, object := range op.listHookObjects() {
		changed = append(changed, object.Unstructured)
	}
	return changed
}

func (op *operation) executePlan(ctx context.Context, steps []step, hadNamespaceMetadata bool) error {
	// This stops the watches.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if options := op.Metadata.Options; hadNamespaceMetadata || len(options.NamespaceLabels)+len(options.NamespaceAnnotations) > 0 {
		if err := op.setNamespaceMetadata(ctx, options.NamespaceLabels, options.NamespaceAnnotations); err != nil {
			return err
		}
	}
	if err := op.watchSkippedJobs(ctx, steps); err != nil {
		return err
	}
	// Each retry generates new names, so the objects of failed revisions would accumulate until one succeeds.
	if err := op.pruneStale(ctx, func(entry inventoryEntry) bool { return entry.GenerateName != "" && !entry.isInstalled }); err != nil {
		return err
	}
	if err := op.applyCRDs(ctx); err != nil {
		return err
	}
	if err := op.runHooks(ctx, op.preHooks); err != nil {
		return err
	}
	if err := op.applySteps(ctx, steps); err != nil {
		return err
	}
	op.Peer.MarkSettled()
	if err := op.applyDeferredSteps(ctx, steps); err != nil {
		return err
	}
	postHooks := op.postHooks
	if op.runsTests() && !op.hasWaitOption() {
		// As with helm upgrade followed by helm test, the objects may need these hooks to become healthy.
		if err := op.runHooks(ctx, postHooks); err != nil {
			return err
		}
		postHooks = nil
	}
	if err := op.waitForHealth(ctx); err != nil {
		return err
	}
	if len(op.stale) > 0 && op.undone == nil {
		if err := op.waitForPeers(ctx, phaseSettled); err != nil {
			return err
		}
	}
	if err := op.pruneStale(ctx, func(inventoryEntry) bool { return true }); err != nil {
		return err
	}
	if err := op.runHooks(ctx, postHooks); err != nil {
		return err
	}
	return op.runTests(ctx)
}

// applySteps applies the objects kind by kind, in Helm's order. It leaves out the deferred ones.
func (op *operation) applySteps(ctx context.Context, steps []step) error {
	pending := slices.DeleteFunc(slices.Clone(steps), func(s step) bool { return s.action == actionSkip || s.action == actionDefer })
	for _, batch := range splitByKind(pending, func(s step) string { return s.object.Resource.Kind }) {
		errs := runAllInParallel(batch, func(s step) error { return op.applyStep(ctx, s) })
		var defined []schema.GroupVersionKind
		for i, err := range errs {
			if isRejected(err) || apierrors.IsForbidden(err) {
				err = op.retryRejectedStep(ctx, batch[i], err)
			}
			if err != nil {
				return err
			}
			defined = append(defined, cluster.ListCRDKinds(batch[i].object.Unstructured)...)
		}
		if err := op.waitForDefinedKinds(ctx, defined); err != nil {
			return err
		}
	}
	return nil
}

// applyDeferredSteps applies the deferred objects in passes, each of which has the kinds that have appeared.
func (op *operation) applyDeferredSteps(ctx context.Context, steps []step) error {
	var deferred []*Object
	for _, step := range steps {
		if step.action == actionDefer {
			deferred = append(deferred, step.object)
		}
	}
	for len(deferred) > 0 {
		if err := op.waitForAnyKind(ctx, deferred); err != nil {
			return err
		}
		var pass []step
		for _, object := range deferred {
			if object.isServed() {
				planned, err := op.replanObject(ctx, object)
				if err != nil {
					return err
				}
				pass = append(pass, planned)
			}
		}
		deferred = slices.DeleteFunc(deferred, (*Object).isServed)
		if err := op.checkScopes(op.objects); err != nil {
			return err
		}
		if err := op.applySteps(ctx, pass); err != nil {
			return err
		}
	}
	return nil
}

// splitByKind splits items into batches of consecutive items of one kind.
func splitByKind[T any](items []T, kindOf func(T) string) [][]T {
	var batches [][]T
	for i, item := range items {
		if i == 0 || kindOf(item) != kindOf(items[i-1]) {
			batches = append(batches, nil)
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], item)
	}
	return batches
}

func (op *operation) replanObject(ctx context.Context, object *Object) (step, error) {
	observed, err := op.observeObject(ctx, object)
	if err != nil {
		return step{}, err
	}
	action, err := planObject(op.getAdoptionPolicy(), observed)
	return step{observedObject: observed, action: action}, err
}

// applyStep writes one object. If the live object is no longer the one that was planned for, it plans the object again.
func (op *operation) applyStep(ctx context.Context, planned step) error {
	object := planned.object
	// Hooks may have run since the plan, and the other Release may declare the object again.
	isOutdated := planned.action == actionTransfer || (planned.live != nil && len(op.preHooks) > 0)
	for replanCount := 0; ; replanCount++ {
		if isOutdated {
			var err error
			planned, err = op.replanObject(ctx, object)
			if err != nil || planned.action == actionSkip {
				return err
			}
		}
		stored, err := op.writeWithCurrentSchema(ctx, planned)
		reason := apply.GetReason(err)
		isOutdated = reason == apply.ReasonExists || reason == apply.ReasonGone || (err == nil && stored.GetDeletionTimestamp() != nil)
		if reason == apply.ReasonExists {
			object.entry.IsNew = false
		}
		if isOutdated && replanCount < maxReplanCount {
			continue
		}
		if err != nil {
			return err
		}
		object.Applied = new(cluster.NewSnapshot(stored))
		object.entry.UID = stored.GetUID()
		object.entry.IsUnlabeled = false
		op.watchJob(ctx, object, stored)
		return nil
	}
}

// writeWithCurrentSchema retries a rejected write while the API server may be using the previous schema of its CRD.
func (op *operation) writeWithCurrentSchema(ctx context.Context, planned step) (*unstructured.Unstructured, error) {
	_, isRedefined := op.appliedCRDKinds.Load(planned.object.Resource.GroupKind())
	deadline := time.Now().Add(schemaUpdateTimeout)
	for {
		stored, err := op.writeObject(ctx, planned)
		if !isRedefined || !isRejected(err) || time.Now().After(deadline) || !parallel.Sleep(ctx, schemaRetryInterval) {
			return stored, err
		}
	}
}

// isRejected reports whether the API server refused the content of an object, or does not serve its version.
func isRejected(err error) bool {
	reason := apply.GetReason(err)
	isRefused := errors.As(err, new(*apierrors.StatusError)) && !cluster.IsUnreachable(err)
	return isRefused && (reason == apply.ReasonInvalid || reason == apply.ReasonFailed)
}

func (op *operation) writeObject(ctx context.Context, planned step) (*unstructured.Unstructured, error) {
	object := planned.object
	resource := object.Resource
	if planned.action == actionRecreate {
		if err := op.waitForDeletion(ctx, resource, planned.live, op.getTimeout()); err != nil {
			return nil, err
		}
	}
	if planned.action == actionCreate || planned.action == actionRecreate {
		return op.createObject(ctx, object)
	}
	isAdopted := planned.action != actionUpdate
	stored, err := apply.Update(ctx, op.Client, apply.Request{
		Ref:      resource,
		Desired:  object.Unstructured,
		Previous: op.previous[resource.ObjectRef],
		Live:     planned.live,
		Ignore:   apply.NewIgnoreRule(op.Metadata.Options.Diff.ComparePatches, resource.ObjectRef),
		Adopt:    isAdopted,
	})
	refusal, isRefused := errors.AsType[*apply.Error](err)
	if !isRefused || refusal.Reason != apply.ReasonReplacementRequired {
		return stored, err
	}
	if !ptr.Deref(op.Metadata.Options.Helm.Force, false) {
		return nil, redact.Errorf("%w; the force option would replace the object", err)
	}
	entry := inventoryEntry{Entry: storage.Entry{ObjectRef: resource.ObjectRef, UID: refusal.UID}}
	entry.isGuarded = op.inventory.entries[resource.ObjectRef].isGuarded && op.undone == nil
	candidate := deletionCandidate{entry: entry, isAdopted: isAdopted && planned.live.GetUID() == refusal.UID}
	return op.replaceObject(ctx, resource, candidate, refusal.Replacement, op.getTimeout())
}

func (op *operation) createObject(ctx context.Context, object *Object) (*unstructured.Unstructured, error) {
	resource := object.Resource
	if resource.GroupKind() == cluster.KindNamespace {
		// The apply would own creatorAnnotation, and the next one would remove it.
		isCreated, err := op.createNamespace(ctx, resource.Name)
		if err != nil {
			return nil, err
		}
		if isCreated {
			return apply.Update(ctx, op.Client, apply.Request{Ref: resource, Desired: object.Unstructured})
		}
	}
	stored, err := apply.Create(ctx, op.Client, resource, object.Unstructured)
	if err == nil {
		object.entry.IsNew = true
	}
	return stored, err
}

// Replace deletes the release's object with uid, waits until it is gone, and creates desired in its place.
func (r *Release) Replace(ctx context.Context, resource cluster.ResourceRef, uid types.UID, desired *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	entry := inventoryEntry{Entry: storage.Entry{ObjectRef: resource.ObjectRef, UID: uid}}
	return r.replaceObject(ctx, resource, deletionCandidate{entry: entry}, desired, defaultTimeout)
}

func (r *Release) replaceObject(
	ctx context.Context, resource cluster.ResourceRef, candidate deletionCandidate, desired *unstructured.Unstructured, timeout time.Duration,
) (*unstructured.Unstructured, error) {
	outcome, live, err := r.deleteObject(ctx, deletionPolicy{cause: causeReplace, owner: r.Owner}, resource, candidate)
	switch {
	case err != nil:
		return nil, err
	case outcome == decisionDelete:
		if err := r.waitForDeletion(ctx, resource, live, timeout); err != nil {
			return nil, err
		}
	}
	// If the object was not deleted, this fails with apply.ReasonExists.
	return apply.Create(ctx, r.Client, resource, desired)
}
