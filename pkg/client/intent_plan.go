package client

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/api/equality"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/rollout"
	"lading.dev/lading/pkg/target"
)

// The functions in this file do no I/O.

// checkUnsignedChange returns ErrKeyRequired if agents would refuse the change from before to after without a new intent.
func checkUnsignedChange(before, after *v1alpha1.Bundle) error {
	old := &before.Spec
	spec := &after.Spec
	if old.Intent == "" || old.Intent != spec.Intent {
		return nil
	}
	isNewRevision := spec.Sequence != old.Sequence
	switch {
	case spec.Digest != old.Digest && spec.Digest != old.Fallback:
		return fmt.Errorf("%w: %s is not the intent's fallback", ErrKeyRequired, spec.Digest)
	case isNewRevision && spec.Digest == old.Digest && before.Status.Hold.Reason == v1alpha1.BundleRolledBack:
		return fmt.Errorf("%w: the clusters have rolled back from this digest", ErrKeyRequired)
	case spec.Remove != old.Remove || spec.Redeploy != old.Redeploy || spec.RemoveUntargeted != old.RemoveUntargeted,
		spec.RemoveFromSequence > old.RemoveFromSequence,
		!equality.Semantic.DeepEqual(spec.Targets, old.Targets) || !equality.Semantic.DeepEqual(spec.Pins, old.Pins):
		return ErrKeyRequired
	}
	// The history may have the fallback in a former repository, and an entry's intent is in the entry's repository.
	spec.Repository = old.Repository
	return nil
}

// restoreSignedFields replaces the targets, pins and removal policy of spec, which are the hub's, with the verified ones.
func (c *intentChain) restoreSignedFields(spec *v1alpha1.BundleSpec) error {
	if c.base == nil && len(spec.Pins) > 0 {
		return fmt.Errorf("the Bundle's pins cannot be signed, so unpin those clusters first: %w", c.newUnverifiedError("pins"))
	}
	var err error
	spec.Targets, err = target.DecodeTargets(c.inherited.Targets)
	if err != nil {
		return fmt.Errorf("the targets of the previous intent: %w", err)
	}
	spec.RemoveUntargeted = c.inherited.RemoveUntargeted
	if c.base == nil {
		return nil
	}
	// As for an unpin, a cluster that had a pin needs a sequence above the pin's.
	sequence := max(c.sequence, spec.GetLatestSequence()+1)
	for _, pin := range slices.Clone(spec.Pins) {
		if c.base.Pins[pin.Cluster].String() != pin.Digest {
			deletePinRecords(spec, pin.Cluster)
			spec.Unpinned = append(spec.Unpinned, v1alpha1.Unpin{Cluster: pin.Cluster, Sequence: sequence})
		}
	}
	for _, cluster := range slices.Sorted(maps.Keys(c.base.Pins)) {
		if spec.FindPin(cluster) == nil {
			deletePinRecords(spec, cluster)
			artifact := v1alpha1.Artifact{Repository: c.base.Repository, Digest: c.base.Pins[cluster].String()}
			spec.Pins = append(spec.Pins, v1alpha1.Pin{Cluster: cluster, Artifact: artifact, Sequence: sequence, Redeploy: spec.Redeploy})
		}
	}
	slices.SortFunc(spec.Pins, func(a, b v1alpha1.Pin) int { return cmp.Compare(a.Cluster, b.Cluster) })
	return nil
}

// buildIntent returns the unlinked intent for spec, which has only verified or given values. before is the hub's Bundle.
func (c *intentChain) buildIntent(before *v1alpha1.Bundle, spec *v1alpha1.BundleSpec) (*format.Intent, error) {
	intent := &format.Intent{Environment: c.key.Namespace, Name: c.key.Name, Remove: spec.Remove}
	if spec.Remove {
		return intent, nil
	}
	intent.Digest = digest.Digest(spec.Digest)
	intent.Fallback = c.selectFallback(before, spec)
	intent.Targets = target.EncodeTargets(spec.Targets)
	intent.RemoveUntargeted = spec.RemoveUntargeted
	intent.OverrideTargetsHash = c.inherited.OverrideTargetsHash
	intent.Commit = c.inherited.Commit
	intent.Redeploy = c.inherited.Redeploy
	if spec.Redeploy != before.Spec.Redeploy {
		intent.Redeploy = c.sequence
	}
	if c.base != nil && spec.Sequence == before.Spec.Sequence {
		// A removal of orphans lasts until the next revision.
		intent.RemoveOrphans = c.base.RemoveOrphans
		intent.RemoveFrom = c.base.RemoveFrom
	}
	for _, pin := range spec.Pins {
		if pin.Repository != c.repository {
			return nil, fmt.Errorf("the pin of %s is in %s, and an intent names only digests in its own repository, %s; unpin the cluster first", pin.Cluster, pin.Repository, c.repository)
		}
		if intent.Pins == nil {
			intent.Pins = map[string]digest.Digest{}
		}
		intent.Pins[pin.Cluster] = digest.Digest(pin.Digest)
	}
	return intent, nil
}

// selectFallback returns the digest or the fallback of c.base, or none. The hub only tells which of the two runs.
func (c *intentChain) selectFallback(before *v1alpha1.Bundle, spec *v1alpha1.BundleSpec) digest.Digest {
	isRollback := spec.Cause == v1alpha1.CauseRollback && spec.Sequence != before.Spec.Sequence
	if c.base == nil || c.base.Repository != c.repository || c.signing.NoFallback || isRollback {
		return ""
	}
	fallback := c.base.Digest
	proven := before.Status.Proven
	isFallbackRunning := c.base.Fallback != "" && (before.Spec.Digest == c.base.Fallback.String() || (proven != nil && proven.Digest == c.base.Fallback.String()))
	if isFallbackRunning || spec.Digest == c.base.Digest.String() {
		fallback = c.base.Fallback
	}
	if fallback.String() == spec.Digest {
		return ""
	}
	return fallback
}

// isRedundant reports whether c.base, which the hub has, already allows what intent does. spec is the Bundle's next spec.
func (c *intentChain) isRedundant(intent *format.Intent, before, spec *v1alpha1.BundleSpec) bool {
	base := c.base
	if base == nil || base.Reference.Digest.String() != before.Intent || base.Repository != c.repository {
		return false
	}
	if spec.GetLatestSequence() != before.GetLatestSequence() || spec.RemoveUntargeted != before.RemoveUntargeted || !equality.Semantic.DeepEqual(spec.Targets, before.Targets) {
		return false
	}
	linked := *intent
	linked.Sequence = base.Sequence
	linked.Previous = base.Previous
	linked.Repository = base.Repository
	linked.Index = base.Index
	linked.Cause = base.Cause
	if intent.Digest == base.Fallback && !c.signing.NoFallback {
		// The Bundle has been rolled back with no key.
		linked.Digest = base.Digest
		linked.Fallback = base.Fallback
		linked.Commit = base.Commit
	}
	return reflect.DeepEqual(&linked, base.Intent)
}

// limitSequences lowers the sequences of spec if a hub has raised them so far that agents would refuse the entry.
func (c *intentChain) limitSequences(spec *v1alpha1.BundleSpec) {
	if spec.GetLatestSequence() <= c.sequence+v1alpha1.MaxSequenceAboveIntent/2 {
		return
	}
	spec.Sequence = c.sequence
	spec.RemoveFromSequence = min(spec.RemoveFromSequence, c.sequence)
	spec.Unpinned = nil
	for i := range spec.Pins {
		spec.Pins[i].Sequence = c.sequence
	}
	if spec.Promotion != nil {
		spec.Promotion.Sequence = c.sequence
	}
}

// recordDroppedPins lists an unsigned pin of before in spec.unpinned, without which the hub refuses to drop the last pins.
func recordDroppedPins(before, spec *v1alpha1.BundleSpec) {
	if len(before.Pins) > 0 && len(spec.Pins)+len(spec.Unpinned) == 0 && !spec.Remove {
		spec.Unpinned = []v1alpha1.Unpin{{Cluster: before.Pins[0].Cluster, Sequence: spec.Sequence}}
	}
}

// planDeploy changes bundle with update, and plans the intent for the result. c is nil if the deploy has no Signing.
func (c *intentChain) planDeploy(bundle *v1alpha1.Bundle, artifact Artifact, options DeployOptions, update func() error) error {
	if c == nil {
		if bundle.Spec.Intent != "" {
			return ErrKeyRequired
		}
		return update()
	}
	before := bundle.DeepCopy()
	spec := &bundle.Spec
	if err := c.restoreSignedFields(spec); err != nil {
		return err
	}
	hash := hashOverrideTargets(artifact)
	setAnnotation(bundle, overrideTargetsAnnotation, c.inherited.OverrideTargetsHash)
	if len(artifact.Spec.OverrideTargets) > 0 && hash != c.inherited.OverrideTargetsHash {
		spec.Targets = nil
	}
	if len(spec.Targets)+len(options.Targets)+len(artifact.Spec.OverrideTargets) == 0 && (len(before.Spec.Targets) > 0 || c.newest != nil) {
		return fmt.Errorf("%w that can be signed, since the hub's are not trusted: %w", ErrNoTargets, c.newUnverifiedError("targets"))
	}
	if err := update(); err != nil {
		return err
	}
	intent, err := c.buildIntent(before, spec)
	if err != nil {
		return err
	}
	if intent.Digest != c.inherited.Digest {
		intent.Commit = options.Commit
		intent.OverrideTargetsHash = hash
	}
	c.planned = nil
	if c.isRedundant(intent, &before.Spec, spec) {
		return nil
	}
	if spec.Sequence == before.Spec.Sequence {
		// Only a new revision gives every cluster the intent.
		startRevision(spec, v1alpha1.CauseDeploy, max(c.sequence, spec.GetLatestSequence()+1, rollout.GetHighestSequence(before)+1))
		intent.RemoveOrphans = false
		intent.RemoveFrom = nil
	}
	intent.Cause = spec.Cause
	c.limitSequences(spec)
	recordDroppedPins(&before.Spec, spec)
	return c.setPlanned(intent, spec)
}

// allowsSpec reports whether c.base allows the digest or the removal of spec.
func (c *intentChain) allowsSpec(spec *v1alpha1.BundleSpec) bool {
	if c.base == nil || spec.Remove != c.base.Remove {
		return false
	}
	return spec.Remove || spec.Digest == c.base.Digest.String() || spec.Digest == c.base.Fallback.String()
}
