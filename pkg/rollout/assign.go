package rollout

import (
	"cmp"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/text"
)

// revokePending revokes the entries that clusters have not started and are not allowed to start anymore.
func (p *planner) revokePending() {
	for _, partition := range p.allPartitions() {
		for _, member := range partition.Members {
			if member.Entry != nil && !member.hasStarted(member.Entry) && p.shouldRevoke(member) {
				member.revoke()
			}
		}
	}
}

// shouldRevoke reports whether to revoke member.Entry, which the cluster has not started.
func (p *planner) shouldRevoke(member *Placement) bool {
	entry := member.Entry
	isExplicitRemoval := entry.Remove && !entry.Confirm && member.desired.Remove
	if isExplicitRemoval {
		return false
	}
	isCanceledRemoval := entry.Remove && !member.desired.Remove
	isUnreachable := !member.Cluster.Online && (member.isUnconfirmed() || p.isIgnored(member.Cluster))
	isSuspectRevision := p.revisionSuspect && isSameRevision(entry, p.raiseSequence(member, p.revision))
	return isCanceledRemoval || isUnreachable || isSuspectRevision
}

func (p *planner) markPaused() {
	p.Hold = newPausedHold()
	for _, placement := range p.Placements {
		placement.Reason = v1alpha1.BundlePaused
	}
}

func newPausedHold() Hold {
	return Hold{Reason: v1alpha1.BundlePaused, Message: "the Bundle is paused"}
}

// assignEntries assigns, in this order: the automatic rollback, the current revision to unavailable clusters,
// the current revision within the budget, and the last known good revision.
func (p *planner) assignEntries() {
	// A rollback clears the failures that caused it, so it starts only after the halt is stored in the status.
	if entry := p.rollbackEntry(); entry != nil && GetProgress(p.bundle).Halt != "" {
		p.rollBack(entry)
	}
	p.forEachOutdated(func(partition *Partition, member *Placement) {
		if partition.Gate == "" && !p.revisionSuspect && member.isUnavailable() {
			p.assignWithinBudget(partition, member, member.desired)
		}
	})
	p.forEachOutdated(func(partition *Partition, member *Placement) {
		if p.halted {
			member.Reason = p.Hold.Reason
			return
		}
		if partition.Gate != "" || !p.assignWithinBudget(partition, member, member.desired) {
			member.Reason = cmp.Or(partition.Gate, ReasonNoFreeSlot)
		}
	})
	if entry := p.lastKnownGoodEntry(); entry != nil {
		p.assignLastKnownGood(entry)
	}
	for _, placement := range p.Placements {
		// A cluster that runs the revision but has no entry, for example after its Assignment was deleted, needs no slot.
		if placement.upToDate && placement.Entry == nil && placement.isAssignable() {
			placement.assign(placement.desired)
		}
	}
}

// forEachOutdated calls visit, in rollout order, for each assignable cluster that lacks its desired entry.
func (p *planner) forEachOutdated(visit func(*Partition, *Placement)) {
	for _, partition := range p.allPartitions() {
		for _, member := range partition.Members {
			if !member.upToDate && member.isAssignable() && !member.awaitsSite() {
				visit(partition, member)
			}
		}
	}
}

// rollBack assigns entry to every cluster whose revision is newer than the last known good one.
// It ignores budgets and maintenance windows. With onFailure Halt, it selects only the clusters whose site holds that
// revision, and would otherwise start it later.
func (p *planner) rollBack(entry *v1alpha1.Entry) {
	for _, placement := range p.Placements {
		digest, sequence := placement.latestRevision()
		isNewer := placement.upToDate || (sequence > p.bundle.Status.Proven.Sequence && digest != text.ShortDigest(entry.Digest))
		isUnstarted := placement.isHeldOnSite() && placement.Reported.Applied != digest
		isSelected := p.strategy.spec.OnFailure == v1alpha1.OnFailureRollback || isUnstarted
		if placement.Partition != nil && isNewer && isSelected && placement.isAssignable() {
			placement.assign(p.raiseSequence(placement, entry))
		}
	}
}

// assignLastKnownGood assigns entry to the clusters that have an older revision and are blocked from the current one.
func (p *planner) assignLastKnownGood(entry *v1alpha1.Entry) {
	if p.revisionSuspect {
		// The slots that a halted revision holds must not block reconnecting clusters from the last known good one.
		for _, placement := range p.Placements {
			if placement.holdsSlot && placement.Partition != nil && (placement.upToDate || placement.Reported.Describes(placement.desired)) {
				placement.Partition.budget.used--
				p.budget.used--
			}
		}
	}
	shortDigest := text.ShortDigest(entry.Digest)
	p.forEachOutdated(func(partition *Partition, member *Placement) {
		digest, sequence := member.latestRevision()
		isBlocked := (p.halted || partition.Gate != "") && partition.nextWindowAt.IsZero()
		if isBlocked && !member.desired.Remove && sequence < entry.Sequence && digest != shortDigest {
			p.assignWithinBudget(partition, member, entry)
		}
	})
}
