package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"lading.dev/lading/controllers/agent/internal/cluster"
	"lading.dev/lading/controllers/agent/internal/helm/storage"
	"lading.dev/lading/pkg/redact"
	"lading.dev/lading/pkg/render"
)

const (
	// pendingOperationTimeout is the age at which another Helm client's pending operation is considered crashed.
	pendingOperationTimeout = time.Minute
	// interruptPollInterval is how often a render checks whether a newer revision supersedes it.
	interruptPollInterval = 100 * time.Millisecond
)

// Revision is what to deploy.
type Revision struct {
	Plan *render.Plan
	// Values override those of Plan.
	Values map[string]any
	// Metadata is stored in the release record. Its Options configure the deploy.
	Metadata storage.Metadata

	// Predecessors are the bundle's earlier Helm releases, whose objects this one may adopt.
	Predecessors []*Release
	// LookupState returns the cached state of an object of the latest revision. It may be nil.
	LookupState func(context.Context, *Object) OwnershipState
	// ForceApply also applies the objects and CRDs that have not changed.
	ForceApply bool
	// BeforeWrite, if set, gets the objects and hooks that the plan will write. An error ends the deploy with nothing changed.
	BeforeWrite func(ctx context.Context, changed []*unstructured.Unstructured) error
}

// OwnershipState is what is known about an object's owner and content before it is applied.
type OwnershipState uint8

// The ownership states of an object.
const (
	// OwnershipUnknown means that the object may not exist, may be terminating, or may have another owner.
	OwnershipUnknown OwnershipState = iota
	// Owned means that the object exists and belongs to the release.
	Owned
	// UpToDate means that applying the object would change nothing.
	UpToDate
	// Completed means that the object is an unchanged Job that was seen to complete. It may have been deleted since.
	Completed
)

// Deploy installs or upgrades the release and returns its objects.
func (r *Release) Deploy(ctx context.Context, revision Revision) ([]*Object, error) {
	op, err := r.renderRevision(ctx, revision)
	if err != nil {
		return nil, err
	}
	lastGood := r.History.LastSuccessful()
	isFirstAttempt := len(r.History) == 0
	err = op.planAndExecute(ctx)
	if err == nil {
		return op.objects, nil
	}
	isAtomic := ptr.Deref(revision.Metadata.Options.Helm.Atomic, false)
	switch {
	case op.record == nil || errors.Is(err, ErrInterrupted):
	case isFirstAttempt && errors.Is(err, ErrConflict):
		// Another client created an object after the plan was made. The install cannot succeed.
		return nil, errors.Join(err, op.undoInstall(ctx))
	case isAtomic && lastGood == nil:
		return nil, wrapRollbackResult(err, op.undoInstall(ctx))
	case isAtomic && lastGood.Authenticated:
		return nil, wrapRollbackResult(err, r.rollBack(ctx, lastGood, op.Metadata))
	}
	return nil, err
}

// Declare tells the other Releases which objects revision takes from them and leaves to them. It writes nothing.
// It is for a revision that cannot be deployed yet, and calls its BeforeWrite too.
func (r *Release) Declare(ctx context.Context, revision Revision) error {
	op, err := r.renderRevision(ctx, revision)
	if err != nil {
		return err
	}
	if op.BeforeWrite == nil {
		_, err = op.inspectCluster(ctx)
		return err
	}
	steps, err := op.makePlan(ctx)
	if err != nil {
		return err
	}
	return op.BeforeWrite(ctx, op.listChangedObjects(steps))
}

// ClaimSharedCRDs keeps other Releases from deleting the CRDs that the latest revision ships but does not own.
func (r *Release) ClaimSharedCRDs() {
	definitions := r.History.Latest().Metadata.CRDs
	if definitions.Hash != "" || len(definitions.Names) == 0 {
		return
	}
	claimed := sets.New[cluster.ObjectRef]()
	for _, name := range definitions.Names {
		claimed.Insert(newCRDRef(name))
	}
	r.Peer.publishDeclaration(declaration{owner: r.Owner, claimed: claimed})
}

func wrapRollbackResult(failure, rollbackErr error) error {
	if rollbackErr != nil {
		return redact.Errorf("%w; the rollback also failed: %w", failure, rollbackErr)
	}
	return redact.Errorf("%w: %w", ErrRolledBack, failure)
}

// renderRevision returns the operation that deploys revision. It writes nothing.
func (r *Release) renderRevision(ctx context.Context, revision Revision) (*operation, error) {
	op, err := r.newOperation(ctx, revision)
	if err != nil {
		return nil, err
	}
	// A failed install is followed by another install, since an upgrade would not run the install hooks.
	op.kind = installKind
	request := render.Request{Capabilities: op.discovery.Capabilities(), Values: revision.Values, Lookup: r.newLookupFunc(op.discovery)}
	if r.History.LastSuccessful() != nil {
		op.kind = upgradeKind
		request.IsUpgrade = true
		request.Revision = r.History.Latest().Version + 1
	}
	output, err := r.renderUntilInterrupted(ctx, revision.Plan, request)
	if err != nil {
		return nil, redact.Errorf("%w: %w", ErrRender, err)
	}
	op.Metadata.Confidential = op.Metadata.Confidential || revision.Plan.IsConfidential()
	op.refusal = checkNotBusy(r.History, time.Now())
	if !r.IsInherited() {
		op.refusal = cmp.Or(checkReleaseOwner(r.History, op.Metadata, output.Chart.Metadata.Name, output.Chart.Metadata.Version), op.refusal)
	}
	if err := op.parseCRDs(output.CRDFiles); err != nil {
		return nil, redact.Errorf("%w: %w", ErrRender, err)
	}
	r.parser.converted = output.Converted
	op.content = &release.Release{
		Chart:    output.Chart,
		Config:   output.Config,
		Manifest: output.Manifest,
		Hooks:    output.Hooks,
		Info:     &release.Info{Notes: output.Notes},
	}
	return op, op.loadContent(ctx, nil)
}

// checkNotBusy returns an ErrBusy if another Helm client has an operation pending at now.
func checkNotBusy(history storage.History, now time.Time) error {
	latest := history.Latest()
	if latest == nil || latest.Authenticated || !latest.Info.Status.IsPending() || now.Sub(latest.Info.LastDeployed).Abs() >= pendingOperationTimeout {
		return nil
	}
	return redact.Errorf("%w: revision %d of %s is %s", ErrBusy, latest.Version, latest.Owner(), latest.Info.Status)
}

func (r *Release) renderUntilInterrupted(ctx context.Context, plan *render.Plan, request render.Request) (output *render.Output, err error) {
	renderCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() {
		done <- RecoverPanic(func() (err error) {
			output, err = plan.RenderRelease(renderCtx, request)
			return err
		})
	}()
	for !r.isInterrupted() {
		select {
		case err = <-done:
			return output, err
		case <-time.After(interruptPollInterval):
		}
	}
	cancel()
	<-done //nolint:errcheck // The error is the cancellation.
	return nil, ErrInterrupted
}

// rollBack deploys the manifest of target again, as a new revision. failed is the metadata of the revision that it undoes.
func (r *Release) rollBack(ctx context.Context, target *storage.Record, failed storage.Metadata) error {
	fullRelease, err := r.store.LoadFull(ctx, target)
	if err != nil {
		return err
	}
	op, err := r.newOperation(ctx, Revision{Metadata: target.Metadata})
	if err != nil {
		return err
	}
	op.kind = rollbackKind
	op.kind.description = fmt.Sprintf("Rollback to %d", target.Version)
	op.undone = &failed
	op.transferring = r.Peer.recordRollback()
	op.content = &release.Release{
		Chart:    fullRelease.Chart,
		Config:   fullRelease.Config,
		Manifest: fullRelease.Manifest,
		Hooks:    slices.Clone(fullRelease.Hooks),
		Info:     &release.Info{Notes: fullRelease.Info.Notes, RollbackRevision: target.Version},
	}
	for i, hook := range op.content.Hooks {
		op.content.Hooks[i] = new(*hook)
	}
	if err := op.loadContent(ctx, listGeneratedNames(target.Metadata)); err != nil {
		return err
	}
	return op.planAndExecute(ctx)
}

// operationKind is what differs between an install, an upgrade and a rollback.
type operationKind struct {
	preHook, postHook release.HookEvent
	pendingStatus     common.Status
	description       string
}

var (
	installKind  = operationKind{release.HookPreInstall, release.HookPostInstall, common.StatusPendingInstall, "Install complete"}
	upgradeKind  = operationKind{release.HookPreUpgrade, release.HookPostUpgrade, common.StatusPendingUpgrade, "Upgrade complete"}
	rollbackKind = operationKind{release.HookPreRollback, release.HookPostRollback, common.StatusPendingRollback, ""}
)
