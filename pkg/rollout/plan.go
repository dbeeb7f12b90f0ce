// Package rollout decides which revision of a bundle each cluster gets next. A plan is a pure function of the Bundle,
// the clusters' Assignments and Reports, and the time, so a restarted controller and lading status compute the same plan.
package rollout

import (
	"fmt"
	"slices"
	"time"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/target"
)

// Plan is the next step of one bundle's rollout.
type Plan struct {
	Name string
	// Placements are the clusters that are targeted, or have an entry or a Release of the bundle, sorted by name.
	Placements []*Placement
	Partitions []*Partition
	// Progress must be stored in the Bundle's status, where the next plan reads it.
	Progress v1alpha1.Progress
	// Hold is why the rollout is blocked, if it is.
	Hold Hold
	// HighestSequence is the highest sequence on a cluster that is ahead of the Bundle's, or zero.
	HighestSequence int64
	// ReplanAt is when the plan changes without any event, or zero.
	ReplanAt time.Time
}

// Hold is the reason why a rollout is blocked.
type Hold struct {
	// Reason is a reason of the Bundle's Ready condition, or empty.
	Reason  string
	Message string
	// Partition is the partition that lading promote would open.
	Partition string
	// SilentBefore is just after the last contact of the offline clusters that hold slots, in Unix milliseconds, or zero.
	SilentBefore int64
	// IsSuperseded means that the revision is from a backup, and a cluster has a later one.
	IsSuperseded bool
}

// planner is the working state of one Plan under construction.
type planner struct {
	*Plan
	bundle   *v1alpha1.Bundle
	fleet    *Fleet
	now      time.Time
	strategy *strategy
	// revision is the entry for the Bundle's spec.
	revision  *v1alpha1.Entry
	promotion v1alpha1.Promotion
	// untargeted holds the clusters that spec.removeUntargeted uninstalls the bundle from.
	untargeted *Partition
	budget     budget
	// halted keeps the revision from available clusters, and revisionSuspect also from unavailable ones.
	halted, revisionSuspect bool
}

// NewPlan returns the plan for bundle at the time now. It does not modify fleet; Plan.Apply does.
func NewPlan(bundle *v1alpha1.Bundle, fleet *Fleet, now time.Time) *Plan {
	spec := &bundle.Spec
	p := &planner{Plan: &Plan{Name: bundle.Name, Progress: GetProgress(bundle)}, bundle: bundle, fleet: fleet, now: now}
	p.revision = &v1alpha1.Entry{
		Name: bundle.Name, Repository: spec.Repository, Digest: spec.Digest,
		Sequence: spec.Sequence, Redeploy: spec.Redeploy, Remove: spec.Remove, Intent: spec.Intent,
	}
	if promotion := spec.Promotion; promotion != nil && promotion.Digest == spec.Digest && promotion.Sequence == spec.Sequence {
		p.promotion = *promotion
	}
	if spec.Remove {
		p.planRemoval()
	} else if err := p.planRollout(); err != nil {
		p.planInvalid(err)
	}
	p.computeStates()
	p.computeHighestSequence(spec, bundle.Status.HighestSequence, now)
	return p.Plan
}

// NewPlanForName returns the plan for the bundle name. If bundle is nil, its Releases are orphaned, and only the removals
// that are assigned already continue.
func NewPlanForName(name string, bundle *v1alpha1.Bundle, fleet *Fleet, now time.Time) *Plan {
	if bundle != nil {
		return NewPlan(bundle, fleet, now)
	}
	plan := &Plan{Name: name}
	for _, cluster := range fleet.Clusters {
		if placement := plan.addPlacement(cluster, false); placement != nil {
			placement.orphan()
		}
	}
	plan.computeStates()
	plan.computeHighestSequence(&v1alpha1.BundleSpec{}, 0, now)
	return plan
}

// GetProgress returns status.progress if it belongs to bundle's current revision, and otherwise an initial Progress.
func GetProgress(bundle *v1alpha1.Bundle) v1alpha1.Progress {
	if stored := bundle.Status.Progress; stored.Digest == bundle.Spec.Digest && stored.Sequence == bundle.Spec.Sequence {
		return stored
	}
	return v1alpha1.Progress{Digest: bundle.Spec.Digest, Sequence: bundle.Spec.Sequence}
}

// Apply updates the clusters' entries, and returns the clusters whose Assignments must be written.
func (plan *Plan) Apply() []*Cluster {
	var changed []*Cluster
	for _, placement := range plan.Placements {
		if !placement.IsChanged() {
			continue
		}
		cluster := placement.Cluster
		cluster.Assign(plan.Name, placement.Entry)
		if placement.revoked {
			if cluster.PendingRevocations == nil {
				cluster.PendingRevocations = map[string]bool{}
			}
			cluster.PendingRevocations[plan.Name] = true
		}
		changed = append(changed, cluster)
	}
	return changed
}

// HasEntries reports whether any Assignment has an entry for the bundle after Apply.
func (plan *Plan) HasEntries() bool {
	return slices.ContainsFunc(plan.Placements, func(placement *Placement) bool { return placement.Entry != nil })
}

// addPlacement adds cluster to the plan. It returns nil for an untargeted cluster with no entry or Release of the bundle.
func (plan *Plan) addPlacement(cluster *Cluster, isTargeted bool) *Placement {
	previous := cluster.Entries[plan.Name]
	reported := cluster.Reported[plan.Name]
	entry := previous
	if reported != nil && reported.Remove && reported.IsHealthy() {
		// The removal is complete.
		if reported.Describes(previous) {
			entry = nil
		}
		reported = nil
	}
	if !isTargeted && previous == nil && reported == nil {
		return nil
	}
	placement := &Placement{Cluster: cluster, Entry: entry, Reported: reported, previous: previous, revocationPending: cluster.PendingRevocations[plan.Name]}
	plan.Placements = append(plan.Placements, placement)
	return placement
}

func (plan *Plan) computeStates() {
	for _, placement := range plan.Placements {
		placement.computeState()
	}
}

// planRemoval assigns the removal to all clusters at once.
func (p *planner) planRemoval() {
	if p.bundle.Spec.Paused {
		p.Hold = newPausedHold()
	}
	for _, cluster := range p.fleet.Clusters {
		if placement := p.addPlacement(cluster, false); placement != nil {
			p.assignRemoval(placement, p.revision)
		}
	}
}

// assignRemoval assigns removal even to an offline cluster, so that it takes effect after the Bundle is deleted.
func (p *planner) assignRemoval(placement *Placement, removal *v1alpha1.Entry) {
	if placement.Entry == nil && placement.Reported == nil {
		return
	}
	placement.desired = removal
	placement.Reason = v1alpha1.BundlePaused
	placement.upToDate = isSameRevision(placement.Entry, removal)
	limitReason, _ := placement.checkLimits()
	if !p.bundle.Spec.Paused && !placement.Cluster.Paused && limitReason != ReasonTooManyBundles {
		placement.assign(removal)
	}
}

// planInvalid leaves every entry unchanged, so that an invalid selector orphans nothing.
func (p *planner) planInvalid(cause error) {
	p.Hold = Hold{Reason: v1alpha1.BundleInvalid, Message: cause.Error()}
	for _, cluster := range p.fleet.Clusters {
		if placement := p.addPlacement(cluster, false); placement != nil && placement.Entry != nil {
			p.setDesired(placement)
			placement.Reason = v1alpha1.BundleInvalid
			placement.upToDate = isSameRevision(placement.Entry, placement.desired)
		}
	}
}

// planRollout returns an error, before it adds any placement, if the Bundle's spec is invalid.
func (p *planner) planRollout() error {
	var err error
	p.strategy, err = parseStrategy(p.bundle.Spec.Rollout)
	if err != nil {
		return fmt.Errorf("spec.rollout: %w", err)
	}
	matchers, err := CompileTargets(p.bundle.Spec.Targets)
	if err != nil {
		return fmt.Errorf("spec.%w", err)
	}
	p.resetRemovedFrom()
	p.buildPartitions(p.selectClusters(matchers))
	p.assignPins()
	p.recordRemovedFrom()
	p.computeBudgets()
	p.evaluateHalt()
	p.evaluateGates()
	p.evaluateWindows()
	if p.Hold.Reason == "" {
		// Unreachable clusters that do not block the rollout still hold slots, which lading promote can free.
		for _, partition := range p.allPartitions() {
			p.Hold.SilentBefore = max(p.Hold.SilentBefore, partition.stats.offlineBefore)
		}
	}
	p.revokePending()
	switch {
	case p.bundle.Spec.Paused:
		p.markPaused()
	case p.isSuperseded():
		p.markSuperseded()
	default:
		p.assignEntries()
	}
	for _, placement := range p.Placements {
		if placement.desired != nil {
			placement.setKeepFacts(p.bundle.Spec.Paused || placement.desired.Remove)
		}
	}
	return nil
}

// CompileTargets parses a Bundle's targets.
func CompileTargets(targets []v1alpha1.Target) ([]target.Matcher, error) {
	matchers := make([]target.Matcher, len(targets))
	for i := range targets {
		matcher, err := target.Compile(targets[i])
		if err != nil {
			return nil, fmt.Errorf("targets[%d].%w", i, err)
		}
		matchers[i] = matcher
	}
	return matchers, nil
}

// selectClusters adds the placements, sets their desired entries, and returns those that matchers select.
func (p *planner) selectClusters(matchers []target.Matcher) []*Placement {
	removeUntargeted := p.bundle.Spec.RemoveUntargeted && !p.hasMissingGroup()
	p.untargeted = &Partition{rules: p.strategy.defaultRules}
	var targeted []*Placement
	for _, cluster := range p.fleet.Clusters {
		isTargeted := !cluster.Deleted && matchesAny(matchers, &cluster.Facts)
		placement := p.addPlacement(cluster, isTargeted)
		switch {
		case placement == nil:
			continue
		case isTargeted:
			p.setDesired(placement)
			targeted = append(targeted, placement)
		case p.planRemoveFrom(placement):
			continue
		case cluster.Deleted || cluster.matchesThroughMissingGroup(matchers):
			placement.orphan()
			if placement.desired == nil {
				// An offline cluster loses its entry too, so that a later change does not make removeUntargeted apply to it.
				placement.Entry = nil
			}
			continue
		case removeUntargeted && placement.Entry != nil && !placement.hasRejectedRemoval():
			// Requiring an entry keeps a hub restored from a backup from uninstalling what was deployed after the backup.
			removal := *placement.Entry
			removal.Remove = true
			removal.KeepFacts = false
			removal.Confirm = true
			removal.Intent = p.revision.Intent
			placement.desired = &removal
			p.untargeted.Members = append(p.untargeted.Members, placement)
		default:
			placement.orphan()
			continue
		}
		placement.upToDate = isSameRevision(placement.Entry, placement.desired) ||
			(placement.Entry == nil && placement.hasStarted(placement.desired))
	}
	return targeted
}
