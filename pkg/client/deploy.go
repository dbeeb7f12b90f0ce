package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/client/audit"
	"lading.dev/lading/pkg/kube"
	"lading.dev/lading/pkg/parallel"
	"lading.dev/lading/pkg/rollout"
)

// DeployOptions configure Deploy.
type DeployOptions struct {
	// Targets replace the targets of each Bundle. If empty, an existing Bundle keeps its targets, unless the
	// overrideTargets of its artifact have changed.
	Targets []v1alpha1.Target
	// Retarget allows new targets that drop a cluster which runs the bundle.
	Retarget bool
	// ChangeRepository allows a new digest from another repository than the object's.
	ChangeRepository bool
	// ConfirmPrune allows an application to prune more than half of its members. A dry run does not need it.
	ConfirmPrune bool
	// UndoRollback allows the digest from which a Bundle was rolled back. Without it, such an artifact is skipped.
	UndoRollback bool
	// Registry reads the index that an application replaces. If it is nil, the members that the deploy drops are unknown.
	Registry *registry.Client
	// RemoveUntargeted, if not nil, sets spec.removeUntargeted of each Bundle.
	RemoveUntargeted *bool
	// Paused pauses each Bundle.
	Paused bool
	// Commit is recorded on each object whose digest changes.
	Commit string
	// IfDigest, if set, is the digest or digest prefix that each object must currently have.
	IfDigest string
	// Signing, if set, signs an intent for each Bundle that changes.
	Signing *Signing
	// ExpectedName, if set, is the name that each artifact must have.
	ExpectedName string
	// Cause is the spec.cause of each new revision. The default is v1alpha1.CauseDeploy.
	Cause string
	// DryRun makes each write a server-side dry run.
	DryRun bool
	// Local writes Releases instead of Bundles, for a cluster with no hub.
	Local bool
}

// Deploy makes each artifact the current revision of the Bundle with the same name. It writes nothing unless every
// artifact passes validation. Concurrent calls have the same result as sequential ones; the earlier call may return
// ErrSuperseded. The changes that were written are returned even with an error.
func Deploy(ctx context.Context, c client.Client, namespace string, artifacts []Artifact, options DeployOptions) ([]Change, error) {
	if _, err := rollout.CompileTargets(options.Targets); err != nil {
		return nil, err
	}
	existing, err := listExisting(ctx, c, namespace, artifacts, options.Local)
	if err != nil {
		return nil, kube.ClassifyError(err)
	}
	artifacts, skipped := skipRolledBack(artifacts, existing, options)
	planner := newDeployPlanner(namespace, artifacts, existing, options, time.Now())
	planner.getFleet = sync.OnceValues(func() (*fleetState, error) { return readFleetState(ctx, c, namespace) })
	if err := planner.planMembers(ctx, c, artifacts, existing); err != nil {
		return nil, err
	}
	if err := planner.loadChains(ctx, artifacts, existing); err != nil {
		return nil, err
	}
	changes, err := planner.planAll(artifacts, existing)
	if err != nil {
		return nil, err
	}
	if err := planner.countersignIntents(ctx, changes); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(changes, func(change Change) bool { return change.Action != ActionUnchanged }) {
		return append(changes, skipped...), nil
	}
	if err := planner.publishPlannedIntents(ctx, changes); err != nil {
		return nil, err
	}
	recorder := audit.NewRecorder(ctx, c)
	if options.DryRun {
		c = client.NewDryRunClient(c)
	}
	changes, errs := parallel.MapAll(maxConcurrency, artifacts, func(artifact Artifact) (Change, error) {
		return writeArtifact(ctx, c, recorder, planner, artifact, existing[artifact.Name])
	})
	written := slices.DeleteFunc(changes, func(change Change) bool { return change.Name == "" })
	return append(written, skipped...), errors.Join(errs...)
}

// listExisting returns the Bundles, or the Releases if local is true, that artifacts may replace, by name.
func listExisting(ctx context.Context, c client.Reader, namespace string, artifacts []Artifact, local bool) (map[string]client.Object, error) {
	options := []client.ListOption{client.InNamespace(namespace)}
	if len(artifacts) == 1 {
		options = append(options, client.MatchingFields{"metadata.name": artifacts[0].Name})
	}
	var list client.ObjectList = &v1alpha1.BundleList{}
	if local {
		list = &v1alpha1.ReleaseList{}
	}
	if err := c.List(ctx, list, options...); err != nil {
		return nil, err
	}
	existing := map[string]client.Object{}
	err := meta.EachListItem(list, func(item runtime.Object) error {
		object := item.(client.Object)
		existing[object.GetName()] = object
		return nil
	})
	return existing, err
}

// writeArtifact updates existing, or creates the object if existing is nil. After a write conflict, it reads the object
// and plans again.
func writeArtifact(ctx context.Context, c client.Client, recorder audit.Recorder, planner *deployPlanner, artifact Artifact, existing client.Object) (Change, error) {
	var result Change
	err := retry.OnError(conflictBackoff, isWriteConflict, func() error {
		if err := planner.refreshChain(ctx, artifact, existing); err != nil {
			return err
		}
		desired, change, err := planner.planWrite(artifact, existing)
		if err == nil {
			err = planner.publishIntent(ctx, desired, &change)
		}
		if err != nil {
			return err
		}
		switch {
		case desired == nil:
			// A later deploy has already written this artifact.
		case existing == nil:
			recorder.Record(nil, desired)
			err = c.Create(ctx, desired)
		default:
			recorder.Record(existing, desired)
			kube.ClearManagedFields(desired)
			err = c.Update(ctx, desired)
		}
		if isWriteConflict(err) {
			existing = planner.newObject(artifact.Name)
			if err := c.Get(ctx, client.ObjectKeyFromObject(existing), existing); err != nil {
				return err
			}
			return err
		}
		if err != nil {
			return fmt.Errorf("%s: %w", artifact.Name, kube.ClassifyError(err))
		}
		result = change
		return nil
	})
	return result, err
}

func isWriteConflict(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}
