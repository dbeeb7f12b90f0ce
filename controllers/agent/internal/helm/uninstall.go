package helm

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/utils/ptr"

	"lading.dev/lading/controllers/agent/internal/cluster"
	"lading.dev/lading/controllers/agent/internal/helm/storage"
	"lading.dev/lading/pkg/bundle/spec"
	"lading.dev/lading/pkg/redact"
)

// fleetKeepAnnotation is Fleet's record of keepResources, on the chart of a revision.
const fleetKeepAnnotation = "fleet.cattle.io/keep-resources"

// UninstallOptions override the options of the installed revision.
type UninstallOptions struct {
	// KeepResources leaves the objects on the cluster.
	KeepResources bool
	// IsMoved means that the bundle continues under another name or namespace. No hook runs, and no namespace is deleted.
	IsMoved bool
	// MayBeMoved means that the bundle continues under another name if another release has taken any of its objects.
	MayBeMoved bool
}

// CheckUninstall returns an ErrDeletionBlocked if only a change of cluster facts separates desired, a revision that
// needs this release to be uninstalled, from the installed one.
func (r *Release) CheckUninstall(ctx context.Context, desired storage.Metadata) error {
	installed := r.History.FindInstalled()
	if installed == nil || installed.HasStatus(common.StatusUninstalling, common.StatusUninstalled) ||
		!slices.ContainsFunc(r.History.ListActive(), func(record *storage.Record) bool { return isFactsChange(record.Metadata, desired) }) {
		return nil
	}
	discovery, err := r.deployer.Cluster.Discover(ctx, discoveryMaxAge)
	if err != nil {
		return err
	}
	refs := buildInventory(r.History, desired, discovery, r.parser).refs
	return newDeletionBlockedError("uninstall Helm release "+r.formatOwner()+", which has the objects", refs)
}

// Uninstall deletes what the release owns and then its records, so that it can be repeated after a crash.
// It does nothing if no revision names a bundle.
func (r *Release) Uninstall(ctx context.Context, options UninstallOptions) error {
	installed := r.History.FindInstalled()
	if installed == nil {
		return nil
	}
	op, err := r.newOperation(ctx, Revision{Metadata: installed.Metadata})
	if err != nil {
		return err
	}
	op.Metadata.Options = getRemovalOptions(r.History, options.KeepResources)
	policy := deletionPolicy{cause: causeRemoval, owner: r.Owner, options: op.Metadata.Options}
	policy.keepResources = ptr.Deref(policy.options.KeepResources, false)
	isComplete := !policy.keepResources && !options.IsMoved

	entries := op.listRemovalEntries(storage.Metadata{})
	if !options.IsMoved {
		r.Peer.publishDeclaration(declaration{owner: r.Owner, dropped: collectRefs(entries)})
		r.Peer.MarkSettled()
	}
	if err := r.waitForPeers(ctx, phaseSettled); err != nil {
		return err
	}
	if isComplete && options.MayBeMoved {
		isMoved, err := op.hasTransferredObjects(ctx, entries)
		if err != nil {
			return err
		}
		isComplete = !isMoved
	}
	if isComplete {
		if err := op.loadUninstallHooks(ctx, installed); err != nil {
			return err
		}
	}
	if err := op.runHooks(ctx, op.preHooks); err != nil {
		return err
	}
	// A resumed uninstall finds this revision and its options again, since its record is deleted last.
	installed.Metadata.Options = op.Metadata.Options
	installed.SetStatus(common.StatusUninstalling, "Deletion in progress")
	if err := r.store.Update(ctx, installed); err != nil {
		return err
	}
	results, err := op.pruneEntries(ctx, policy, entries)
	if err != nil {
		return err
	}
	if isComplete {
		if err := op.finishUninstall(ctx, results); err != nil {
			return err
		}
	}
	return r.deleteRecords(ctx, installed)
}

// getRemovalOptions returns the options of the installed revision of history, with keepResources if that is true.
func getRemovalOptions(history storage.History, keepResources bool) spec.Options {
	installed := history.FindInstalled()
	options := installed.Metadata.Options
	if lastGood := history.LastSuccessful(); lastGood != nil && !installed.WasInstalled() {
		// Another Helm client installed the release, and a revision that failed must not allow more deletions.
		options.DeleteCRDResources = nil
		options.DeleteNamespace = nil
		options.DeleteVolumeClaims = nil
		keepResources = keepResources || lastGood.Chart.Metadata.Annotations[fleetKeepAnnotation] == "true"
	}
	if keepResources {
		options.KeepResources = new(true)
	}
	return options
}

// listRemovalEntries returns the CRDs of the crds directories and the inventory. attempted is as in buildInventory.
func (op *operation) listRemovalEntries(attempted storage.Metadata) []inventoryEntry {
	all := buildInventory(op.History, attempted, op.discovery, op.parser)
	for _, record := range op.History.ListActive() {
		for _, name := range record.Metadata.CRDs.Names {
			all.addEntry(inventoryEntry{Entry: storage.Entry{ObjectRef: newCRDRef(name), IsUnlabeled: true, IsNew: slices.Contains(op.createdCRDs, name)}})
		}
	}
	return all.listEntries()
}

// loadUninstallHooks loads the hooks of installed, if this agent wrote it and it is running. It omits the pre-delete hooks
// of a resumed uninstall: they have already run, and the objects that they need may be deleted.
func (op *operation) loadUninstallHooks(ctx context.Context, installed *storage.Record) error {
	isResumed := installed.HasStatus(common.StatusUninstalling)
	if !installed.Authenticated || (!isResumed && installed != op.History.LastSuccessful()) {
		return nil
	}
	fullRelease, err := op.store.LoadFull(ctx, installed)
	if errors.Is(err, storage.ErrCorrupt) {
		return nil
	}
	if err == nil && !isResumed {
		op.preHooks, err = op.parseHooks(fullRelease.Hooks, release.HookPreDelete)
	}
	if err == nil {
		op.postHooks, err = op.parseHooks(fullRelease.Hooks, release.HookPostDelete)
	}
	if err != nil {
		return err
	}
	return op.locateObjects(ctx, nil)
}

// finishUninstall runs the post-delete hooks, and reverts what the release did to namespaces.
func (op *operation) finishUninstall(ctx context.Context, results []pruneResult) error {
	err := op.runHooks(ctx, op.postHooks)
	if errors.Is(err, ErrInterrupted) {
		return err
	}
	if err != nil {
		// As with helm uninstall, the release counts as uninstalled.
		slog.Warn("A post-delete hook failed", "release", op.Metadata.Bundle, "error", redact.Message(err))
	}
	if op.hasNamespaceMetadata() {
		if err := op.setNamespaceMetadata(ctx, nil, nil); err != nil {
			return err
		}
	}
	if !ptr.Deref(op.Metadata.Options.DeleteNamespace, false) {
		return nil
	}
	return op.deleteNamespaces(ctx, results)
}

// undoInstall deletes what the failed install created. It keeps the records if the release has other objects.
func (op *operation) undoInstall(ctx context.Context) error {
	op.objects = nil
	options := op.Metadata.Options
	policy := deletionPolicy{cause: causeUndo, owner: op.Owner, options: options, keepResources: ptr.Deref(options.KeepResources, false)}
	results, err := op.pruneEntries(ctx, policy, op.listRemovalEntries(op.Metadata))
	isAdopted := func(result pruneResult) bool {
		return result.decision == decisionPostpone && result.entry.GroupKind() != cluster.KindNamespace
	}
	if err != nil || slices.ContainsFunc(results, isAdopted) {
		return err
	}
	return op.deleteRecords(ctx, op.record)
}

// deleteRecords deletes every revision, and last after the others.
func (r *Release) deleteRecords(ctx context.Context, last *storage.Record) error {
	others := slices.DeleteFunc(slices.Clone(r.History), func(record *storage.Record) bool { return record == last })
	for _, record := range append(others, last) {
		if err := r.store.Delete(ctx, record); err != nil {
			return err
		}
		r.History = slices.DeleteFunc(r.History, func(other *storage.Record) bool { return other == record })
	}
	return nil
}
