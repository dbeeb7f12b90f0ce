package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BundleStatus summarizes the Bundle's clusters. Its size does not depend on their number. A change of state is
// written immediately. A change of only the counts is delayed by one second, plus one for every 500 clusters and for
// every 10 bundles that are rolling out.
type BundleStatus struct {
	// ObservedGeneration is the generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration"`
	// ObservedStatusRequest is the value of the annotation `lading.dev/status-request` when this status was computed.
	// `--wait` increments the annotation, to get a status that is newer than the command.
	ObservedStatusRequest int64 `json:"observedStatusRequest,omitempty"`
	// Conditions follow the kstatus conventions. `Ready` is always present; `Reconciling`, `Stalled` and `Drifted` are
	// present while they are true.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Counts has the exact number of clusters in each state.
	Counts Counts `json:"counts,omitempty,omitzero"`
	// Problems lists the most common current failures and drift, grouped by cause.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=5
	Problems []Problem `json:"problems,omitempty"`
	// OmittedProblems is the number of groups that did not fit in `problems`. `lading status` shows all groups.
	OmittedProblems int32 `json:"omittedProblems,omitempty"`
	// Pins has the state of each pinned cluster that the Bundle targets.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Pins []PinStatus `json:"pins,omitempty"`
	// Progress is the state of the current revision's rollout, from which a restarted controller continues.
	Progress Progress `json:"progress,omitempty,omitzero"`
	// Hold is what blocks the rollout. `lading promote` reads it to decide what to override.
	Hold Hold `json:"hold,omitempty,omitzero"`
	// HighestSequence is set while a cluster has a sequence that is ahead of `spec.sequence`, and is the highest of
	// these. The CLI gives the next revision a higher one.
	HighestSequence int64 `json:"highestSequence,omitempty"`
	// Proven is the last known good revision: the newest one whose rollout completed.
	Proven *Revision `json:"proven,omitempty"`
	// History lists the most recent revisions, starting with the current one.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=10
	History []Revision `json:"history,omitempty"`
}

// Counts is the number of clusters of a Bundle, or of bundles of a Cluster, in each state.
type Counts struct {
	// Targeted is the sum of all other counts except `orphaned`.
	// +optional
	Targeted int32 `json:"targeted"`
	// Ready counts those that are healthy on the current revision.
	// +optional
	Ready int32 `json:"ready"`
	// Pinned counts those that are healthy on a pinned artifact. Any other pinned cluster counts under its state on that
	// artifact.
	Pinned int32 `json:"pinned,omitempty"`
	// Progressing counts those that have been assigned the current revision and are not healthy on it yet.
	// +optional
	Progressing int32 `json:"progressing"`
	// Failed counts those that are online and have failed on the current revision.
	// +optional
	Failed int32 `json:"failed"`
	// Drifted counts those that run the current revision and whose live objects differ from it.
	// +optional
	Drifted int32 `json:"drifted"`
	// Waiting counts those that are online and have not been assigned the current revision yet.
	// +optional
	Waiting int32 `json:"waiting"`
	// Offline counts those whose state is unknown because the cluster has stopped reporting.
	// +optional
	Offline int32 `json:"offline"`
	// Orphaned counts those that are still deployed although the Bundle no longer targets the cluster.
	// +optional
	Orphaned int32 `json:"orphaned"`
}

// Problem is a group of clusters that have failed, have drifted or are not healthy, with the same cause.
type Problem struct {
	// Reason is the reason that these clusters report.
	Reason string `json:"reason"`
	// Message is the message of the first cluster in the group.
	Message string `json:"message,omitempty"`
	// Truncated is true if `message` was shortened. The cluster's Report and Release have more of it.
	Truncated bool `json:"truncated,omitempty"`
	// Count is the number of clusters in the group.
	Count int32 `json:"count"`
	// Clusters lists the names of the first three clusters in the group, or in `progress.failures` the first 20.
	// +listType=atomic
	Clusters []string `json:"clusters,omitempty"`
}

// Progress is the rollout state that must survive a restart of the controller.
//
// +structType=atomic
type Progress struct {
	// Digest is the digest of the revision that the other fields describe.
	Digest string `json:"digest,omitempty"`
	// Sequence is the sequence number of that revision.
	Sequence int64 `json:"sequence,omitempty"`
	// Passed is the number of partitions, counted from the first, that have been updated and have finished their soak
	// period.
	Passed int32 `json:"passed,omitempty"`
	// SoakingSince is the time at which the next partition became healthy.
	SoakingSince *metav1.Time `json:"soakingSince,omitempty"`
	// Complete is true once every partition has passed. Offline clusters are updated when they reconnect.
	Complete bool `json:"complete,omitempty"`
	// Halt describes the failure that stopped the rollout under the `onFailure` policy `Halt` or `Rollback`. It stays set
	// if the clusters recover.
	Halt string `json:"halt,omitempty"`
	// Failures are the failures at the time of `halt`, which a rollback erases from the clusters' Reports.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=5
	Failures []Problem `json:"failures,omitempty"`
	// RemoveFromSequence is the `spec.removeFromSequence` that `removedFrom` describes.
	RemoveFromSequence int64 `json:"removeFromSequence,omitempty"`
	// RemovedFrom lists the clusters to which `spec.removeFrom` no longer applies, because they have completed or
	// rejected the removal, or have been targeted again.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	RemovedFrom []string `json:"removedFrom,omitempty"`
}

// Hold describes what blocks a rollout.
type Hold struct {
	// Reason is the cause, as a reason of the `Ready` condition.
	Reason string `json:"reason,omitempty"`
	// Partition is the partition that `lading promote` would start.
	Partition string `json:"partition,omitempty"`
	// SilentBefore is set if unreachable clusters that count against `maxUnavailable` are part of the cause. It is the
	// value of `spec.excuseSilentBefore` that would exclude them.
	SilentBefore int64 `json:"silentBefore,omitempty"`
}

// Revision is the current or an earlier revision of a Bundle.
type Revision struct {
	Artifact `json:",inline"`
	// Sequence is the revision's `spec.sequence`.
	Sequence int64 `json:"sequence,omitempty"`
	// Commit is the revision's `spec.commit`.
	Commit string `json:"commit,omitempty"`
	// Cause is the revision's `spec.cause`.
	Cause string `json:"cause,omitempty"`
	// Time is when the controller first observed the revision.
	Time metav1.Time `json:"time,omitempty,omitzero"`
	// Outcome is `Complete`, `Halted` or `RolledBack`, or empty if the rollout reached none of these.
	Outcome string `json:"outcome,omitempty"`
}

// Values of a Revision's outcome.
const (
	OutcomeComplete   = "Complete"
	OutcomeHalted     = "Halted"
	OutcomeRolledBack = "RolledBack"
)

// Reasons of a Bundle whose Ready condition is false. When it is true, the reason is Deployed or Removed.
const (
	BundleRollingOut       = "RollingOut"
	BundleRemoving         = "Removing"
	BundlePaused           = "Paused"
	BundleAwaitingApproval = "AwaitingApproval"
	BundleSoaking          = "Soaking"
	BundleOutsideWindow    = "OutsideWindow"
	BundlePartitionOffline = "PartitionOffline"
	BundleNoTargets        = "NoTargets"
	BundleNoTargetOnline   = "NoTargetOnline"
	BundlePinned           = "Pinned"
	BundlePinNotReady      = "PinNotReady"
	BundleFailed           = "Failed"
	BundleHalted           = "Halted"
	BundleRolledBack       = "RolledBack"
	BundleInvalid          = "InvalidSpec"
)
