package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/artifacts"
	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/parallel"
)

// errHubDiffers means that a Bundle has been changed with no intent, or that its last signed change did not reach the hub.
var errHubDiffers = errors.New("the Bundle differs from its newest intent; deploy the desired reference with a key first")

// Edit is a change of an existing Bundle, other than a deploy.
type Edit struct {
	Mutate func(*v1alpha1.Bundle) error
	// Signing, if set, signs an intent for the result.
	Signing *Signing
	// DigestInput is the reference, digest or digest prefix from which Mutate selects a digest, as the user gave it.
	DigestInput string

	// removal is set if Mutate requests that removal.
	removal *RemovalPlan
}

// UpdateBundle is UpdateObject for the Bundle at key, with a new intent if edit has a Signing.
func UpdateBundle(ctx context.Context, c client.Client, key client.ObjectKey, edit Edit) (Change, error) {
	var chain *intentChain
	return UpdateObject(ctx, c, key, func(bundle *v1alpha1.Bundle) (err error) {
		chain, err = edit.apply(ctx, bundle, chain)
		return err
	})
}

// apply changes bundle, and publishes its intent. chain is the result of the previous attempt, or nil.
func (e Edit) apply(ctx context.Context, bundle *v1alpha1.Bundle, chain *intentChain) (*intentChain, error) {
	if e.Signing == nil {
		return nil, e.Mutate(bundle)
	}
	before := bundle.DeepCopy()
	spec := &bundle.Spec
	if e.removal != nil && e.removal.Repository != "" {
		spec.Repository = e.removal.Repository
	}
	if spec.Repository == placeholderArtifact.Repository {
		return nil, ErrNoRepository
	}
	chain, err := e.Signing.reloadChain(ctx, chain, bundle, spec.Repository)
	if err != nil {
		return nil, err
	}
	intent, err := e.buildIntent(ctx, chain, before, bundle)
	if err != nil {
		return nil, err
	}
	chain.planned = nil
	if chain.isRedundant(intent, &before.Spec, spec) {
		return chain, nil
	}
	intent.Cause = describeCause(&before.Spec, spec)
	chain.limitSequences(spec)
	recordDroppedPins(&before.Spec, spec)
	if err := chain.setPlanned(intent, spec); err != nil {
		return nil, err
	}
	return chain, chain.publish(ctx, spec)
}

// reloadChain returns chain, which may be nil, unless another operation has since given bundle a new intent.
func (s *Signing) reloadChain(ctx context.Context, chain *intentChain, bundle *v1alpha1.Bundle, repository string) (*intentChain, error) {
	if chain != nil && chain.hubIntent == bundle.Spec.Intent && chain.repository == repository {
		return chain, nil
	}
	loaded, err := s.loadChain(ctx, client.ObjectKeyFromObject(bundle), repository, &bundle.Spec)
	if err == nil && chain != nil {
		loaded.sequence = max(loaded.sequence, chain.sequence+1)
	}
	return loaded, err
}

// buildIntent calls e.Mutate on bundle, a copy of before, and returns the unlinked intent for the result.
func (e Edit) buildIntent(ctx context.Context, chain *intentChain, before, bundle *v1alpha1.Bundle) (*format.Intent, error) {
	spec := &bundle.Spec
	if e.removal != nil && !e.removal.isPartial {
		// A removal inherits nothing.
		if err := e.Mutate(bundle); err != nil {
			return nil, err
		}
		return chain.buildIntent(before, spec)
	}
	if chain.base == nil {
		return nil, fmt.Errorf("%w; to start with a new intent, deploy the reference with a key and its targets", chain.newUnverifiedError("digest and targets"))
	}
	if err := chain.restoreSignedFields(spec); err != nil {
		return nil, err
	}
	if !spec.Remove && !equality.Semantic.DeepEqual(spec.Targets, before.Spec.Targets) {
		return nil, errHubDiffers
	}
	if err := e.Mutate(bundle); err != nil {
		return nil, err
	}
	commit, err := e.checkDigests(ctx, chain, before, spec)
	if err != nil {
		return nil, err
	}
	intent, err := chain.buildIntent(before, spec)
	if err != nil {
		return nil, err
	}
	intent.Commit = commit
	if e.removal != nil {
		intent.RemoveOrphans = true
		intent.RemoveFrom = e.removal.namedClusters
	}
	return intent, nil
}

// checkDigests returns an error if the hub may have chosen the removal, the digest or a pin of spec. It returns the digest's commit.
func (e Edit) checkDigests(ctx context.Context, chain *intentChain, before *v1alpha1.Bundle, spec *v1alpha1.BundleSpec) (string, error) {
	isRollback := spec.Cause == v1alpha1.CauseRollback && spec.Sequence != before.Spec.Sequence
	if !isRollback && !chain.allowsSpec(spec) {
		return "", errHubDiffers
	}
	if spec.Remove {
		return "", nil
	}
	if chain.allowsSpec(spec) {
		spec.Repository = chain.repository
	}
	if spec.Repository != chain.repository {
		return "", fmt.Errorf("that revision is in another repository than the intents; deploy %s instead", spec.Reference())
	}
	for _, pin := range spec.Pins {
		if pinned := digest.Digest(pin.Digest); pinned != chain.base.Pins[pin.Cluster] {
			if _, err := chain.checkDigestSource(ctx, pinned, e.DigestInput); err != nil {
				return "", err
			}
		}
	}
	input := e.DigestInput
	if isRollback && input == "" {
		var err error
		input, err = chain.findEarlierFallback(ctx, &before.Spec)
		if err != nil {
			return "", err
		}
	}
	return chain.checkDigestSource(ctx, digest.Digest(spec.Digest), input)
}

// findEarlierFallback returns where a second rollback goes: the fallback with which the digest of spec was deployed.
// It returns "" unless spec is the result of a rollback.
func (c *intentChain) findEarlierFallback(ctx context.Context, spec *v1alpha1.BundleSpec) (string, error) {
	current := digest.Digest(spec.Digest)
	if current != c.base.Fallback && (current != c.base.Digest || c.base.Cause != v1alpha1.CauseRollback) {
		return "", nil
	}
	deployed, err := c.findVerified(ctx, func(intent *format.Intent) bool {
		return intent.Digest == current && intent.Cause != v1alpha1.CauseRollback
	})
	if deployed == nil {
		return "", err
	}
	return deployed.Fallback.String(), nil
}

// describeCause returns the command that changes before to after.
func describeCause(before, after *v1alpha1.BundleSpec) string {
	switch {
	case after.Sequence != before.Sequence:
		return after.Cause
	case after.RemoveFromSequence != before.RemoveFromSequence:
		return v1alpha1.CauseRemove
	case len(after.Pins) < len(before.Pins):
		return "unpin"
	case !equality.Semantic.DeepEqual(after.Pins, before.Pins):
		return "pin"
	}
	return v1alpha1.CauseResume
}

// loadChains sets p.chains for artifacts, if the deploy has a Signing. existing has their Bundles by name.
func (p *deployPlanner) loadChains(ctx context.Context, artifacts []Artifact, existing map[string]client.Object) error {
	if p.options.Signing == nil {
		return nil
	}
	p.chains = map[string]*intentChain{}
	for _, artifact := range artifacts {
		p.chains[artifact.Name] = &intentChain{}
	}
	return parallel.ForEach(ctx, maxConcurrency, artifacts, func(ctx context.Context, artifact Artifact) error {
		return p.refreshChain(ctx, artifact, existing[artifact.Name])
	})
}

// refreshChain loads the chain of artifact, unless it was loaded for the intent of existing, which may be nil.
func (p *deployPlanner) refreshChain(ctx context.Context, artifact Artifact, existing client.Object) error {
	chain := p.chains[artifact.Name]
	if chain == nil {
		return nil
	}
	if existing == nil {
		existing = p.newObject(artifact.Name)
	}
	loaded, err := p.options.Signing.reloadChain(ctx, chain, existing.(*v1alpha1.Bundle), artifact.Repository)
	if err != nil {
		return fmt.Errorf("%s: %w", artifact.Name, err)
	}
	*chain = *loaded
	return nil
}

// countersignIntents adds the deploy's signature to each intent of another signer that already says the same.
// changes are the results of planAll.
func (p *deployPlanner) countersignIntents(ctx context.Context, changes []Change) error {
	signing := p.options.Signing
	// Without a policy, a verified intent has this signer's signature.
	if signing == nil || signing.Policy == nil || p.options.DryRun {
		return nil
	}
	var refs []registry.Reference
	for i, change := range changes {
		if chain := p.chains[change.Name]; chain.planned == nil {
			refs = append(refs, chain.base.Reference)
			changes[i].IsSigned = true
		}
	}
	_, err := artifacts.Sign(ctx, signing.Registry, signing.Signer, refs)
	return err
}

// publishPlannedIntents publishes the intents that planAll has planned. One push of many needs fewer requests than
// publishIntent, which is left with the intents that change after a write conflict.
func (p *deployPlanner) publishPlannedIntents(ctx context.Context, changes []Change) error {
	signing := p.options.Signing
	if signing == nil || p.options.DryRun {
		return nil
	}
	intentsByRepository := map[string][]*format.Intent{}
	for _, change := range changes {
		if chain := p.chains[change.Name]; chain.planned != nil {
			intentsByRepository[chain.repository] = append(intentsByRepository[chain.repository], chain.planned)
		}
	}
	return parallel.ForEach(ctx, maxConcurrency, slices.Collect(maps.Keys(intentsByRepository)), func(ctx context.Context, repository string) error {
		stored, err := artifacts.PublishIntents(ctx, signing.Registry, repository, intentsByRepository[repository], signing.Signer)
		for _, intent := range stored {
			p.chains[intent.Name].published = intent.Reference.Digest
		}
		return err
	})
}

// publishIntent publishes the intent that planObject has planned for desired, if any, and records it in change.
func (p *deployPlanner) publishIntent(ctx context.Context, desired client.Object, change *Change) error {
	if desired == nil || p.options.Signing == nil || p.options.DryRun {
		return nil
	}
	if err := p.chains[desired.GetName()].publish(ctx, &desired.(*v1alpha1.Bundle).Spec); err != nil {
		return fmt.Errorf("%s: %w", desired.GetName(), err)
	}
	change.Intent = describeRevision(desired).Intent
	return nil
}
