package rollout

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/text"
)

// The size limits of a Bundle's status.
const (
	maxProblems        = 5
	maxProblemClusters = 3
	maxFailureClusters = 20
	maxProblemBytes    = 400
	maxConditionBytes  = 700
	maxHistory         = 10
	maxCommitBytes     = 80
	maxCauseBytes      = 16
)

// ComputeStatus returns the status of bundle after plan is applied.
func ComputeStatus(bundle *v1alpha1.Bundle, plan *Plan, now time.Time) v1alpha1.BundleStatus {
	status := v1alpha1.BundleStatus{
		ObservedGeneration: bundle.Generation,
		Progress:           plan.Progress,
		HighestSequence:    plan.HighestSequence,
		Proven:             bundle.Status.Proven,
		Conditions:         slices.Clone(bundle.Status.Conditions),
		Counts:             CountPlacements(plan),
		Pins:               computePinStatuses(plan),
		Hold:               v1alpha1.Hold{Reason: plan.Hold.Reason, Partition: plan.Hold.Partition, SilentBefore: plan.Hold.SilentBefore},
		History:            computeHistory(bundle, plan, now),
	}
	problems := GroupProblems(plan.Placements)
	status.Problems = convertProblems(problems, maxProblemClusters)
	if status.Progress.Halt != "" && GetProgress(bundle).Halt == "" {
		failures := slices.DeleteFunc(slices.Clone(problems), func(problem Problem) bool { return problem.State != Failed })
		status.Progress.Failures = convertProblems(failures, maxFailureClusters)
	}
	status.OmittedProblems = int32(len(problems) - len(status.Problems))
	setConditions(&status, SummarizePlan(bundle, plan, status.Counts, problems), now)
	if bundle.Spec.Remove {
		status.Proven = nil
	} else if plan.Progress.Complete {
		status.Proven = new(status.History[0])
	}
	return status
}

// convertProblems returns the first maxProblems of problems, each with the names of maxClusters clusters at most.
func convertProblems(problems []Problem, maxClusters int) []v1alpha1.Problem {
	var converted []v1alpha1.Problem
	for _, problem := range problems[:min(len(problems), maxProblems)] {
		message := text.Truncate(problem.Message, maxProblemBytes)
		converted = append(converted, v1alpha1.Problem{
			Reason: problem.Reason, Message: message, Truncated: strings.HasSuffix(message, text.Ellipsis),
			Count: int32(len(problem.Clusters)), Clusters: problem.Clusters[:min(len(problem.Clusters), maxClusters)],
		})
	}
	return converted
}

// setConditions always sets Ready. The other conditions are present only while they are true, as kstatus specifies.
func setConditions(status *v1alpha1.BundleStatus, summary Summary, now time.Time) {
	setCondition := func(conditionType string, isTrue bool, reason, message string) {
		if !isTrue && conditionType != v1alpha1.ConditionReady {
			meta.RemoveStatusCondition(&status.Conditions, conditionType)
			return
		}
		condition := metav1.Condition{
			Type: conditionType, Status: metav1.ConditionFalse, Reason: reason, Message: text.Truncate(message, maxConditionBytes),
			ObservedGeneration: status.ObservedGeneration, LastTransitionTime: metav1.NewTime(now.Truncate(time.Second)),
		}
		if isTrue {
			condition.Status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	setCondition(v1alpha1.ConditionReady, summary.Ready, summary.Reason, summary.Message)
	setCondition(v1alpha1.ConditionReconciling, !summary.Ready && !summary.Stalled, summary.Reason, summary.Message)
	setCondition(v1alpha1.ConditionStalled, summary.Stalled, summary.Reason, summary.Message)
	setCondition(v1alpha1.ConditionDrifted, status.Counts.Drifted > 0, v1alpha1.ReasonModified, text.Pluralize(status.Counts.Drifted, "cluster")+" drifted")
}

// computeHistory returns status.history, with bundle's current revision and its outcome first.
func computeHistory(bundle *v1alpha1.Bundle, plan *Plan, now time.Time) []v1alpha1.Revision {
	spec := &bundle.Spec
	revisions := slices.Clone(bundle.Status.History)
	if len(revisions) == 0 || revisions[0].Artifact != spec.Artifact || revisions[0].Sequence != spec.Sequence {
		revisions = slices.Insert(revisions[:min(len(revisions), maxHistory-1)], 0, v1alpha1.Revision{
			Artifact: spec.Artifact,
			Sequence: spec.Sequence,
			Commit:   text.Truncate(spec.Commit, maxCommitBytes),
			Cause:    text.Truncate(spec.Cause, maxCauseBytes),
			Time:     metav1.NewTime(now.Truncate(time.Second)),
		})
	}
	switch {
	case plan.Progress.Complete:
		revisions[0].Outcome = v1alpha1.OutcomeComplete
	case plan.Hold.Reason == v1alpha1.BundleRolledBack:
		revisions[0].Outcome = v1alpha1.OutcomeRolledBack
	case plan.Hold.Reason == v1alpha1.BundleHalted:
		revisions[0].Outcome = v1alpha1.OutcomeHalted
	}
	return revisions
}
