// Package status computes the state of every bundle on every cluster, for lading status and the dashboard. It uses the
// hub's rollout planner, so all three agree. Text that comes from a cluster is bounded and printable, but not escaped.
package status

import (
	"cmp"
	"slices"
	"time"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/rollout"
)

// Reasons that occur only in a View, never in a Bundle's conditions.
const (
	// ReasonPending means that the controller has not observed the Bundle's spec yet.
	ReasonPending = "Pending"
	// ReasonOrphaned means that the Bundle was deleted and clusters still run it.
	ReasonOrphaned = "Orphaned"
	// ReasonControllerDown and ReasonAgentDown mean that the process does not keep its status current.
	ReasonControllerDown = "ControllerDown"
	ReasonAgentDown      = "AgentDown"
	// ReasonLeaseUnreadable means that there is no evidence either way, because the process's Lease cannot be read.
	ReasonLeaseUnreadable = "LeaseUnreadable"
)

// View is the state of one namespace at one time. It is immutable.
type View struct {
	Namespace string    `json:"namespace"`
	Time      time.Time `json:"time"`
	// Controller and Agent are nil if the process does not run in the namespace, or was not checked.
	Controller *Liveness `json:"controller,omitempty"`
	Agent      *Liveness `json:"agent,omitempty"`
	// IsStored is true if the View has only what a Bundle's status says, and no clusters.
	IsStored bool `json:"-"`
	// Connection formats the commands to suggest.
	Connection Connection `json:"-"`
	// Bundles and Clusters are sorted by name.
	Bundles  []*Bundle  `json:"bundles"`
	Clusters []*Cluster `json:"clusters"`
	// Releases are the Release objects in the namespace. A cluster with no hub has only these.
	Releases []*Placement `json:"releases,omitempty"`
	// HasHub is true if a hub manages any of Releases.
	HasHub bool `json:"-"`
	// Channel is set if the agent in the namespace follows a channel.
	Channel *v1alpha1.ChannelStatus `json:"channel,omitempty"`

	Unprotected Unprotected `json:"unprotected,omitzero"`

	// removed holds the bundles whose removal is complete, by name. They are not listed in Bundles.
	removed map[string]*Bundle
}

// Bundle is one bundle across its clusters.
type Bundle struct {
	Name string `json:"name"`
	v1alpha1.Artifact
	Sequence int64  `json:"sequence,omitempty"`
	Commit   string `json:"commit,omitempty"`
	Paused   bool   `json:"paused,omitempty"`
	// Intent is the digest of the Bundle's deployment intent. Without one, the hub alone decides what runs under this name.
	Intent   string `json:"intent,omitempty"`
	Fallback string `json:"fallback,omitempty"`
	// Deleted means that there is no Bundle object, only clusters that still run it.
	Deleted bool `json:"deleted,omitempty"`
	rollout.Summary
	Counts   v1alpha1.Counts   `json:"counts"`
	Problems []rollout.Problem `json:"problems,omitempty"`
	// OrphanedMembers are the members that an application no longer lists, and that clusters still run. Each is a Bundle
	// of the View.
	OrphanedMembers []string `json:"orphanedMembers,omitempty"`
	// Pins are sorted by cluster.
	Pins []Pin `json:"pins,omitempty"`
	// Failures are the errors that caused an automatic rollback. Each names 20 clusters at most.
	Failures []rollout.Problem `json:"failures,omitempty"`
	// Partitions are in rollout order.
	Partitions    []Partition         `json:"partitions,omitempty"`
	LastKnownGood *v1alpha1.Revision  `json:"proven,omitempty"`
	History       []v1alpha1.Revision `json:"history,omitempty"`
	// Next is the suggested command line, or empty if no action is needed.
	Next string `json:"next,omitempty"`
	// HighestSequence is the highest sequence on a cluster that is ahead of Sequence, or zero.
	HighestSequence int64 `json:"-"`
	// Hold is the reason why the rollout is blocked.
	Hold rollout.Hold `json:"-"`
	// Placements are sorted by cluster.
	Placements []*Placement `json:"-"`

	// source is the Bundle object, or nil.
	source *v1alpha1.Bundle
	// isHalted is true if the rollout stays halted until it is resumed, even if its clusters recover.
	isHalted bool
	// staleFactsCluster is an online cluster that has newer facts than the hub, or empty.
	staleFactsCluster string
}

// Partition is one stage of a bundle's rollout.
type Partition struct {
	Name string `json:"name"`
	// Passed is true once the partition has deployed the revision and soaked, or a promotion has skipped it.
	Passed bool `json:"passed"`
	// Stage is Passed, the Gate, Soaking, the reason why the rollout has stopped, or Open.
	Stage string `json:"stage"`
	// Gate is the reason why its clusters cannot get the revision yet, or empty.
	Gate   string          `json:"gate,omitempty"`
	Counts v1alpha1.Counts `json:"counts"`
	// Placements are sorted by cluster.
	Placements []*Placement `json:"-"`
}

// Cluster is one cluster across its bundles.
type Cluster struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
	// State is Unknown, Offline, or else the most severe state of its bundles. With no bundles it is Ready.
	State rollout.State `json:"state"`
	// Reason and Message are set if State has a cause other than the cluster's bundles or its heartbeats.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	Online  bool   `json:"online"`
	Paused  bool   `json:"paused,omitempty"`
	// Deleted means that there is no Cluster object, only its Report.
	Deleted bool `json:"deleted,omitempty"`
	// LastContact is zero if the agent has never reported.
	LastContact  time.Time `json:"lastContact,omitzero"`
	AgentVersion string    `json:"agentVersion,omitempty"`
	// Intents is the status.intents of the cluster's Report.
	Intents string `json:"intents,omitempty"`
	// CredentialExpires is zero if the expiry is unknown or the credential does not expire.
	CredentialExpires time.Time       `json:"credentialExpires,omitzero"`
	Counts            v1alpha1.Counts `json:"counts"`
	// Placements are sorted by bundle.
	Placements []*Placement `json:"-"`

	hasDuplicateAgents bool
	hasReported        bool
}

// Placement is one bundle on one cluster.
type Placement struct {
	Bundle    string        `json:"bundle"`
	Cluster   string        `json:"cluster,omitempty"`
	Partition string        `json:"partition,omitempty"`
	State     rollout.State `json:"state"`
	// Reason and Message describe the current state of the desired revision.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Desired is the Bundle's short digest; it is empty for an orphan and for a removal.
	Desired string `json:"wanted,omitempty"`
	// Applied is the short digest that the cluster last deployed successfully.
	Applied string `json:"applied,omitempty"`
	// DesiredDigest and AppliedDigest are those digests in full. Each is empty if no object of the View has it.
	DesiredDigest string `json:"wantedDigest,omitempty"`
	AppliedDigest string `json:"appliedDigest,omitempty"`
	// Application is the application that has, or has orphaned, a member of this name on the cluster.
	Application string `json:"application,omitempty"`
	// Members are those members of an application that are not ready or have drifted, the most severe first. A cluster
	// reports at most v1alpha1.MaxReportedMembers. A Release also lists its orphans.
	Members []*Placement `json:"members,omitempty"`
	// Pinned is true if Desired is the cluster's pin.
	Pinned bool `json:"pinned,omitempty"`
	// Present is true if the cluster has been assigned any revision of the bundle, or reports one.
	Present bool `json:"-"`
	// StaleError is an error that is out of date: it describes another revision, or the cluster has gone offline since.
	StaleError *StaleError `json:"oldError,omitempty"`
}

// StaleError is a failure as the cluster last reported it.
type StaleError struct {
	// Digest is the short digest that failed.
	Digest  string `json:"digest"`
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
}

// Bundle returns the bundle with that name, even if its removal is complete, or nil.
func (v *View) Bundle(name string) *Bundle {
	index, found := slices.BinarySearchFunc(v.Bundles, name, func(b *Bundle, name string) int { return cmp.Compare(b.Name, name) })
	if !found {
		return v.removed[name]
	}
	return v.Bundles[index]
}

// Cluster returns the cluster with that name, or nil.
func (v *View) Cluster(name string) *Cluster {
	index, found := slices.BinarySearchFunc(v.Clusters, name, func(c *Cluster, name string) int { return cmp.Compare(c.Name, name) })
	if !found {
		return nil
	}
	return v.Clusters[index]
}
