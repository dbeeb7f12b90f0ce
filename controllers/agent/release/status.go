package release

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lading.dev/lading/controllers/agent/application"
	"lading.dev/lading/controllers/agent/internal/drift"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/bundle/spec"
	"lading.dev/lading/pkg/text"
)

const (
	maxConditionMessageBytes = 1024
	maxObjectMessageBytes    = 256
)

// notReadyReasons are those of a revision that is deployed and not healthy.
var notReadyReasons = []string{
	v1alpha1.ReasonProgressing, v1alpha1.ReasonObjectsMissing, v1alpha1.ReasonUnhealthy, v1alpha1.ReasonProgressDeadlineExceeded,
}

// statusInput is everything that a Release's status is computed from. The functions in this file do not modify it.
type statusInput struct {
	release *v1alpha1.Release
	// status has the previous conditions, and the fields that a deploy sets.
	status  v1alpha1.ReleaseStatus
	attempt attempt
	// progress says what an unfinished attempt waits for, or is empty.
	progress string
	trust    trustState
	// isMonitored means that a complete revision is deployed, and that health describes it.
	isMonitored    bool
	health         drift.Report
	healthCheckErr error
	// members is nil unless the Release is an application.
	members *application.Summary
	// explanation is the diagnosis of an unhealthy object, or nil.
	explanation error
	// isPastDeadline means that the revision has not become healthy within its progress deadline.
	isPastDeadline bool
}

// readyCondition determines the Ready, Reconciling and Stalled conditions.
type readyCondition struct {
	isReady, isStalled bool
	reason, message    string
}

// computeReadyCondition returns isKnown == false while a restarted agent has no newer information than the stored status.
func computeReadyCondition(input statusInput) (ready readyCondition, isKnown bool) {
	if ready, isApplication := computeApplicationCondition(input); isApplication {
		return ready, true
	}
	attempt := input.attempt
	isRunning := input.isMonitored && isGenerationDeployed(input.release, input.status)
	stored := meta.FindStatusCondition(input.status.Conditions, v1alpha1.ConditionReady)
	wasRolledBack := stored != nil && stored.Reason == v1alpha1.ReasonRolledBack && stored.ObservedGeneration == input.release.Generation
	switch {
	case attempt.failure.hasClass(held) && wasRolledBack:
		// The hold delays only the retry, and the revision has still failed.
		return readyCondition{isStalled: true, reason: stored.Reason, message: stored.Message}, true
	case shouldReportFailure(attempt, isRunning, input.progress):
		return convertFailure(attempt.failure), true
	case input.progress != "":
		return readyCondition{reason: v1alpha1.ReasonDeploying, message: input.progress}, true
	case isRunning && input.trust.isRejected():
		return convertFailure(input.trust.failure), true
	case input.healthCheckErr != nil && (attempt.hasResult || isRunning):
		return convertFailure(classifyError(input.healthCheckErr)), true
	case attempt.readyReason == v1alpha1.ReasonRemoved:
		return readyCondition{isReady: true, reason: attempt.readyReason, message: "The release is uninstalled"}, true
	case attempt.readyReason == v1alpha1.ReasonNotDeployed:
		return readyCondition{isReady: true, reason: attempt.readyReason, message: "The bundle sets doNotDeploy for this cluster"}, true
	case isRunning:
		return convertHealth(input), true
	}
	isKnown = attempt.hasResult || input.status.ObservedGeneration != input.release.Generation
	return readyCondition{reason: v1alpha1.ReasonDeploying, message: "Pulling " + input.release.Spec.Reference()}, isKnown
}

// shouldReportFailure reports whether the last attempt's failure determines the Ready condition.
func shouldReportFailure(attempt attempt, isRunning bool, progress string) bool {
	switch {
	case attempt.failure == nil:
		return false
	case attempt.failure.class == fetchFailed && isRunning && !attempt.valuesChanged:
		// The deployed revision is up to date, so it does not need the artifact.
		return false
	case attempt.failure.isWaiting && progress != "":
		// A later attempt is past that wait.
		return false
	}
	return true
}

func convertFailure(failure *classifiedError) readyCondition {
	return readyCondition{isStalled: !failure.isWaiting, reason: failure.reason, message: failure.message}
}

func convertHealth(input statusInput) readyCondition {
	health := input.health
	deployed := input.status.Helm
	unhealthy := listUnhealthy(health)
	message := summarizeProblems(unhealthy, health.ObjectCount, "not ready")
	if input.explanation != nil {
		message = fmt.Sprintf("%s%s%d of %d objects not ready", input.explanation, v1alpha1.DetailSeparator, len(unhealthy), health.ObjectCount)
	}
	switch {
	case len(health.Failed) > 0:
		return readyCondition{isStalled: true, reason: v1alpha1.ReasonUnhealthy, message: message}
	case len(unhealthy) > 0 && input.isPastDeadline:
		return readyCondition{isStalled: true, reason: v1alpha1.ReasonProgressDeadlineExceeded, message: message}
	case len(health.Missing) > 0:
		return readyCondition{reason: v1alpha1.ReasonObjectsMissing, message: message}
	case len(health.Progressing) > 0:
		return readyCondition{reason: v1alpha1.ReasonProgressing, message: message}
	}
	message = fmt.Sprintf("Helm release %s/%s is at revision %d", deployed.Namespace, deployed.Name, deployed.Revision)
	return readyCondition{isReady: true, reason: v1alpha1.ReasonDeployed, message: message}
}

// computeStatus returns the Release's next status. now is the transition time of the conditions that change.
func computeStatus(input statusInput, ready readyCondition, now time.Time) v1alpha1.ReleaseStatus {
	status := *input.status.DeepCopy()
	status.ObservedGeneration = input.release.Generation
	status.Unhealthy = truncateProblems(listUnhealthy(input.health))
	status.Drifted = truncateProblems(input.health.Drifted)

	setCondition := func(conditionType string, condition *metav1.Condition) {
		if condition == nil {
			meta.RemoveStatusCondition(&status.Conditions, conditionType)
			return
		}
		condition.Type = conditionType
		condition.ObservedGeneration = input.release.Generation
		condition.LastTransitionTime = metav1.NewTime(now)
		meta.SetStatusCondition(&status.Conditions, *condition)
	}
	readyStatus := metav1.ConditionFalse
	// kstatus requires Reconciling and Stalled to be absent unless they are true.
	var reconciling, stalled *metav1.Condition
	switch {
	case ready.isReady:
		readyStatus = metav1.ConditionTrue
	case ready.isStalled:
		stalled = newCondition(metav1.ConditionTrue, ready.reason, ready.message)
	default:
		reconciling = newCondition(metav1.ConditionTrue, ready.reason, ready.message)
	}
	setCondition(v1alpha1.ConditionReady, newCondition(readyStatus, ready.reason, ready.message))
	setCondition(v1alpha1.ConditionReconciling, reconciling)
	setCondition(v1alpha1.ConditionStalled, stalled)
	setCondition(v1alpha1.ConditionDrifted, computeDriftedCondition(input, ready))
	// An artifact that was deployed before this term keeps its Verified condition until it is checked.
	if input.trust.isChecked || input.trust.failure != nil || status.Helm == nil {
		setCondition(v1alpha1.ConditionVerified, computeVerifiedCondition(input))
	}
	return status
}

// computeDriftedCondition returns nil if it is unknown whether there is drift.
func computeDriftedCondition(input statusInput, ready readyCondition) *metav1.Condition {
	health := input.health
	switch {
	case ready.reason == v1alpha1.ReasonChangedOutside:
		return newCondition(metav1.ConditionTrue, ready.reason, ready.message)
	case input.members != nil && input.members.DriftReason != "":
		return newCondition(metav1.ConditionTrue, input.members.DriftReason, input.members.DriftMessage)
	case len(health.Drifted) > 0 && health.RepairError != nil:
		return newCondition(metav1.ConditionTrue, v1alpha1.ReasonRepairFailed, health.RepairError.Error())
	case len(health.Drifted) > 0:
		return newCondition(metav1.ConditionTrue, v1alpha1.ReasonModified, summarizeProblems(health.Drifted, health.ObjectCount, "drifted"))
	case input.isMonitored && input.healthCheckErr == nil:
		return newCondition(metav1.ConditionFalse, v1alpha1.ReasonInSync, "")
	}
	return nil
}

// computeVerifiedCondition returns nil if nothing is deployed.
func computeVerifiedCondition(input statusInput) *metav1.Condition {
	failure := input.trust.failure
	switch {
	case input.trust.isRejected():
		return newCondition(metav1.ConditionFalse, failure.reason, failure.message)
	case failure != nil:
		return newCondition(metav1.ConditionUnknown, failure.reason, failure.message)
	case input.status.Helm != nil:
		return newCondition(metav1.ConditionTrue, v1alpha1.ReasonTrusted, "")
	}
	return nil
}

func newCondition(status metav1.ConditionStatus, reason, message string) *metav1.Condition {
	return &metav1.Condition{Status: status, Reason: reason, Message: text.TruncateMiddle(message, maxConditionMessageBytes)}
}

// computePeer returns self, which has the bundle's labels and dependencies, with the state that its dependents check.
func computePeer(input statusInput, ready readyCondition, self peer) peer {
	self.isResolved = self.isResolved || input.attempt.hasResult || input.isMonitored
	self.isAbsent = input.release.Spec.Remove || ready.reason == v1alpha1.ReasonNotDeployed
	// A failed orphan would block the dependents that select it, and they would block its removal.
	self.isAbsent = self.isAbsent || (input.release.IsOrphanedMember() && !ready.isReady)
	switch {
	case ready.isReady:
		self.states = []string{spec.StateReady}
	case slices.Contains(notReadyReasons, ready.reason):
		self.states = []string{spec.StateNotReady}
	case ready.isStalled:
		self.states = []string{spec.StateErrApplied}
	default:
		self.states = []string{spec.StateWaitApplied, spec.StatePending, spec.StateOutOfSync}
	}
	if isGenerationDeployed(input.release, input.status) && len(input.health.Drifted) > 0 {
		self.states = append(self.states, spec.StateModified)
	}
	return self
}

func listUnhealthy(health drift.Report) []v1alpha1.ObjectProblem {
	return slices.Concat(health.Failed, health.Missing, health.Progressing)
}

// summarizeProblems starts with the first problem, since the hub shows only the start of a message.
func summarizeProblems(problems []v1alpha1.ObjectProblem, objectCount int, state string) string {
	if len(problems) == 0 {
		return ""
	}
	message := text.TruncateMiddle(problems[0].Message, maxObjectMessageBytes)
	return fmt.Sprintf("%s: %s (%d of %d objects %s)", problems[0].Object, message, len(problems), objectCount, state)
}

// truncateProblems returns a copy of problems that fits the size limits of the status.
func truncateProblems(problems []v1alpha1.ObjectProblem) []v1alpha1.ObjectProblem {
	problems = slices.Clone(problems[:min(len(problems), v1alpha1.MaxObjectProblems)])
	for i := range problems {
		problems[i].Message = text.TruncateMiddle(problems[i].Message, maxObjectMessageBytes)
	}
	return problems
}
