package gitsync

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	ladingclient "lading.dev/lading/pkg/client"
	"lading.dev/lading/pkg/kube"
	"lading.dev/lading/pkg/parallel"
)

const (
	// ownerAnnotation on a Bundle holds the name of the Syncer that deploys it.
	ownerAnnotation = "lading.dev/git-sync"
	// syncedAnnotation holds the fingerprint of what that Syncer last deployed. A commit is compared with it and not
	// with the spec, so a rollback or removal persists, across restarts too, until Git changes that bundle again.
	syncedAnnotation = "lading.dev/git-synced"

	maxConcurrentWrites = 16
)

// deployResult is the effect of a commit on the hub.
type deployResult struct {
	changes []ladingclient.Change
	// orphaned names this Syncer's Bundles that are no longer in Git. Only lading remove uninstalls them.
	orphaned []string
}

func (s *Syncer) deployArtifacts(ctx context.Context, commit string, artifacts []ladingclient.Artifact) (deployResult, error) {
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	hub, namespace := s.options.HubClient, s.options.Namespace
	var existing v1alpha1.BundleList
	err := hub.List(ctx, &existing, client.InNamespace(namespace))
	if kube.IsMissingCRD(err) {
		return deployResult{}, kube.ErrNoCRDs
	}
	if err != nil {
		return deployResult{}, fmt.Errorf("list the hub's Bundles: %w", err)
	}
	changed, orphaned, err := s.diffBundles(artifacts, existing.Items)
	if err != nil || len(changed) == 0 {
		return deployResult{orphaned: orphaned}, err
	}
	registryClient, err := s.options.NewRegistryClient()
	if err != nil {
		return deployResult{}, err
	}
	defer registryClient.Close()
	// A dry run comes first, so that no Bundle changes if the hub would reject one of them.
	options := ladingclient.DeployOptions{
		Targets: s.options.Targets, Retarget: s.options.Retarget, ChangeRepository: s.options.ChangeRepository,
		ConfirmPrune: s.options.ConfirmPrune, Registry: registryClient, Commit: commit, DryRun: true,
	}
	if s.options.SignIntents {
		options.Signing = &ladingclient.Signing{Registry: registryClient, Signer: s.options.Signer, Policy: s.options.Policy}
	}
	if _, err := ladingclient.Deploy(ctx, hub, namespace, changed, options); err != nil {
		return deployResult{}, err
	}
	options.DryRun = false
	changes, deployErr := ladingclient.Deploy(ctx, hub, namespace, changed, options)
	// After a partial failure, changes holds the Bundles that were written.
	annotateErr := s.annotateBundles(ctx, changes)
	return deployResult{changes: changes, orphaned: orphaned}, errors.Join(deployErr, annotateErr)
}

// diffBundles returns the artifacts that differ from what was last synced, and the names of this Syncer's Bundles that
// have no artifact. It fails if another Syncer owns the Bundle of an artifact.
func (s *Syncer) diffBundles(artifacts []ladingclient.Artifact, existing []v1alpha1.Bundle) (changed []ladingclient.Artifact, orphaned []string, err error) {
	unmatched := map[string]*v1alpha1.Bundle{}
	for i := range existing {
		unmatched[existing[i].Name] = &existing[i]
	}
	for _, artifact := range artifacts {
		var annotations map[string]string
		needsIntent := false
		if bundle := unmatched[artifact.Name]; bundle != nil {
			annotations = bundle.Annotations
			// The first intent must not undo a rollback or a removal.
			needsIntent = s.options.SignIntents && bundle.Spec.Intent == "" && bundle.Spec.Artifact == artifact.Artifact && !bundle.Spec.Remove
		}
		for _, name := range listClaimedNames(artifact) {
			if err := s.checkOwner(unmatched[name]); err != nil {
				return nil, nil, err
			}
			delete(unmatched, name)
		}
		if annotations[ownerAnnotation] == "" || needsIntent || annotations[syncedAnnotation] != s.computeFingerprint(artifact.Artifact) {
			changed = append(changed, artifact)
		}
	}
	for name, bundle := range unmatched {
		if bundle.Annotations[ownerAnnotation] == s.options.Name && !bundle.Spec.Remove {
			orphaned = append(orphaned, name)
		}
	}
	slices.Sort(orphaned)
	return changed, orphaned, nil
}

// listClaimedNames returns the name of artifact, and those of its members.
func listClaimedNames(artifact ladingclient.Artifact) []string {
	names := []string{artifact.Name}
	if artifact.Application != nil {
		for _, member := range artifact.Application.Members {
			names = append(names, member.Name)
		}
	}
	return names
}

// checkOwner returns an error if bundle, which may be nil, belongs to another Syncer.
func (s *Syncer) checkOwner(bundle *v1alpha1.Bundle) error {
	if bundle == nil {
		return nil
	}
	if owner := bundle.Annotations[ownerAnnotation]; owner != "" && owner != s.options.Name {
		return fmt.Errorf("the Bundle %s belongs to the git-sync named %q; rename the bundle, or remove its annotation %s to take it over",
			bundle.Name, owner, ownerAnnotation)
	}
	return nil
}

// computeFingerprint returns the value of syncedAnnotation for artifact.
func (s *Syncer) computeFingerprint(artifact v1alpha1.Artifact) string {
	data, _ := json.Marshal([]any{artifact, s.options.Targets}) // Encoding these types cannot fail.
	return fmt.Sprintf("%.12x", sha256.Sum256(data))
}

// annotateBundles sets ownerAnnotation and syncedAnnotation on the Bundle of each change, and returns the first error.
func (s *Syncer) annotateBundles(ctx context.Context, changes []ladingclient.Change) error {
	errs := parallel.ForAll(maxConcurrentWrites, changes, func(change ladingclient.Change) error {
		key := client.ObjectKey{Namespace: s.options.Namespace, Name: change.Name}
		_, err := ladingclient.UpdateObject(ctx, s.options.HubClient, key, func(bundle *v1alpha1.Bundle) error {
			metav1.SetMetaDataAnnotation(&bundle.ObjectMeta, ownerAnnotation, s.options.Name)
			metav1.SetMetaDataAnnotation(&bundle.ObjectMeta, syncedAnnotation, s.computeFingerprint(change.Artifact))
			return nil
		})
		return err
	})
	return cmp.Or(errs...)
}
