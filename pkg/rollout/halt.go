package rollout

import (
	"fmt"
	"slices"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/text"
)

// maxHaltQuoteBytes limits the cluster's message that a halt message quotes.
const maxHaltQuoteBytes = 300

// evaluateHalt halts the rollout if onFailure, a budget or a partition's maxFailures requires it. Only a halt by
// onFailure is stored in Progress; the others end when their clusters recover.
func (p *planner) evaluateHalt() {
	var total memberStats
	for _, partition := range p.allPartitions() {
		for _, member := range partition.Members {
			total.add(member)
		}
	}
	failedIndex := p.findFailedPartition()
	switch {
	case p.Progress.Halt != "":
		p.halted = true
		p.revisionSuspect = true
		p.Hold = Hold{Reason: v1alpha1.BundleHalted, Message: p.Progress.Halt}
	case p.strategy.haltsOnFailure() && total.failed > scaleIntOrPercent(p.strategy.spec.MaxFailures, p.countMembers()):
		p.halt(&total, p.Placements, "halted on failure")
		if !p.Progress.Complete {
			p.Progress.Halt = p.Hold.Message
		}
	case total.countStuck() >= p.budget.size && total.outdated > 0:
		p.halt(&total, p.Placements, fmt.Sprintf("the maxUnavailable budget of %d is used up", p.budget.size))
	case failedIndex >= 0:
		partition := p.Partitions[failedIndex]
		p.halt(&partition.stats, partition.Members, "halted in partition "+partition.Name)
		p.Hold.Partition = p.nextPartitionName(failedIndex)
	default:
		for _, partition := range p.Partitions {
			if partition.stats.countStuck() >= partition.budget.size && partition.stats.outdated > 0 {
				p.halt(&partition.stats, partition.Members, "the maxUnavailable budget of partition "+partition.Name+" is used up")
				break
			}
		}
	}
	if entry := p.rollbackEntry(); entry != nil && p.strategy.spec.OnFailure == v1alpha1.OnFailureRollback {
		p.Hold.Reason = v1alpha1.BundleRolledBack
		p.Hold.Message += "; the updated clusters roll back to " + text.ShortDigest(entry.Digest)
	}
}

// halt stops the rollout because of the stuck clusters among members, which stats counts.
func (p *planner) halt(stats *memberStats, members []*Placement, cause string) {
	p.halted = true
	p.revisionSuspect = stats.failedOnRevision > 0
	p.Hold = Hold{Reason: v1alpha1.BundleHalted, Message: cause + ": " + describeStuck(stats, members), SilentBefore: stats.offlineBefore}
}

// findFailedPartition returns the index of the first partition whose failures block later partitions, or -1.
func (p *planner) findFailedPartition() int {
	if p.Progress.Complete {
		return -1
	}
	var failedIndexes []int
	for i := max(0, p.promotedIndex()); i < len(p.Partitions)-1; i++ {
		partition := p.Partitions[i]
		// In a partition that the revision has not reached, an unreachable cluster only holds a slot.
		isReached := partition.stats.failedOnRevision > 0 || i <= int(p.Progress.Passed)
		if isReached && p.exceedsMaxFailures(partition) {
			failedIndexes = append(failedIndexes, i)
		}
	}
	if len(failedIndexes) <= scaleIntOrPercent(p.strategy.spec.MaxUnavailablePartitions, len(p.Partitions)) {
		return -1
	}
	return failedIndexes[0]
}

// describeStuck returns the number of stuck clusters among members, with one example.
func describeStuck(stats *memberStats, members []*Placement) string {
	isFailed := func(member *Placement) bool { return member.holdsSlot && member.hasFailed() }
	if i := slices.IndexFunc(members, func(member *Placement) bool { return isFailed(member) && member.Cluster.Online }); i >= 0 {
		example := members[i]
		return fmt.Sprintf("%s failed (%s: %s: %s)", text.Pluralize(stats.failed, "cluster"),
			example.Cluster.Name, example.Reported.Reason, text.Truncate(example.Reported.Message, maxHaltQuoteBytes))
	}
	// An offline cluster's last message may be stale, so it is not quoted.
	example := members[slices.IndexFunc(members, func(member *Placement) bool { return member.unreachable || isFailed(member) })]
	return fmt.Sprintf("%s confirmed a revision and went offline before it was healthy (%s, on %s)",
		text.Pluralize(stats.offline, "cluster"), example.Cluster.Name, example.Reported.Digest)
}

// rollbackEntry returns the entry that takes a cluster back from a revision that onFailure has halted, or nil.
func (p *planner) rollbackEntry() *v1alpha1.Entry {
	entry := p.lastKnownGoodEntry()
	if entry == nil || p.Progress.Halt == "" || entry.Digest == p.revision.Digest {
		return nil
	}
	// The updated clusters have this sequence, and would reject the lower one of the last known good revision.
	entry.Sequence = p.revision.Sequence
	entry.Confirm = false
	return entry
}

// lastKnownGoodEntry returns a new entry for status.proven, or nil.
func (p *planner) lastKnownGoodEntry() *v1alpha1.Entry {
	proven := p.bundle.Status.Proven
	// After lading rollback, status.proven may be the revision that the operator rolls back from.
	if proven == nil || p.bundle.Spec.Cause == v1alpha1.CauseRollback {
		return nil
	}
	spec := &p.bundle.Spec
	// Under an intent, a cluster accepts no earlier digest except the fallback.
	if spec.Intent != "" && proven.Digest != spec.Fallback && proven.Digest != spec.Digest {
		return nil
	}
	entry := *p.revision
	if spec.Intent == "" {
		entry.Repository = proven.Repository
	}
	entry.Digest = proven.Digest
	entry.Sequence = proven.Sequence
	return &entry
}
