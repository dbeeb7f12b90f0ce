// Package sitereport is the signed file that carries a cluster's state to a hub that the cluster does not reach.
// It does no I/O.
package sitereport

import (
	"fmt"
	"slices"
	"time"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/text"
)

// StateUnknown is the state of every release while the agent is down.
const StateUnknown = "Unknown"

// maxMessageBytes limits each message, as a Report on the hub does.
const maxMessageBytes = 1024

// Report is the signed content of a file.
type Report struct {
	// Cluster is the cluster's name.
	Cluster string `json:"cluster"`
	// Sequence rises with each export of one cluster, whatever its clock does.
	Sequence int64 `json:"sequence"`
	// Time is the time of the export. It is only displayed.
	Time time.Time `json:"time"`
	// Channel is set if the agent follows one.
	Channel *v1alpha1.ChannelStatus `json:"channel,omitempty"`
	// Releases are sorted by name.
	Releases []Release `json:"releases"`
}

// Release is the state of one Release.
type Release struct {
	Name string `json:"name"`
	// Application is the application that has, or has orphaned, a member of this name.
	Application string `json:"application,omitempty"`
	// OrphanIndex is set for an orphaned member, and is the digest of the index that verifies it.
	OrphanIndex string `json:"orphanIndex,omitempty"`
	// Repository and Digest are the revision that State describes.
	Repository string `json:"repository"`
	Digest     string `json:"digest"`
	Remove     bool   `json:"remove,omitempty"`
	// Applied is the digest that was last deployed completely, or empty.
	Applied string `json:"applied,omitempty"`
	// State is one of a Report's states, or StateUnknown.
	State   string `json:"state"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// DescribeRelease returns the state of release. It takes only what a Report on the hub has, so it has no cluster facts
// and no confidential values.
func DescribeRelease(release *v1alpha1.Release) Release {
	state := release.ReportState()
	described := Release{
		Name: release.Name, Application: state.Application, Repository: release.Spec.Repository, Digest: release.Spec.Digest, Remove: release.Spec.Remove,
		Applied: release.Status.AppliedDigest, State: state.State, Reason: state.Reason, Message: text.Truncate(state.Message, maxMessageBytes),
	}
	if release.IsOrphanedMember() {
		described.OrphanIndex = release.Spec.Application.Digest
	}
	return described
}

// ListHeldDigests returns, sorted, the digests that the cluster has deployed completely. It omits a revision that is not
// known to be healthy, because a missing image may be the cause.
func (r *Report) ListHeldDigests() []string {
	var digests []string
	for _, release := range r.Releases {
		isHealthy := release.State == v1alpha1.ReportReady || release.State == v1alpha1.ReportDrifted
		if release.Applied != "" && !release.Remove && (isHealthy || release.Applied != release.Digest) {
			digests = append(digests, release.Applied)
		}
	}
	slices.Sort(digests)
	return slices.Compact(digests)
}

// listStates returns the lines of a Report on the hub. A refused entry of the channel fails its name, as a refused
// entry of an Assignment does. If that name is not installed, its line has the intent's digest and no repository.
func (r *Report) listStates() []v1alpha1.ReleaseState {
	var states []v1alpha1.ReleaseState
	for _, release := range r.Releases {
		states = append(states, v1alpha1.ReleaseState{
			Name: release.Name, Digest: text.ShortDigest(release.Digest), Remove: release.Remove,
			Applied: text.ShortDigest(release.Applied), Repository: v1alpha1.HashRepository(release.Repository),
			State: release.State, Reason: release.Reason, Message: release.Message,
			Application: release.Application, Index: text.ShortDigest(release.OrphanIndex), IsMember: release.Application != "" && release.OrphanIndex == "",
		})
	}
	if r.Channel == nil {
		return states
	}
	for _, refusal := range r.Channel.Refusals {
		uninstalled := v1alpha1.ReleaseState{Name: refusal.Name, Digest: text.ShortDigest(refusal.Intent)}
		index := slices.IndexFunc(states, func(state v1alpha1.ReleaseState) bool { return state.Name == refusal.Name })
		switch {
		case index < 0:
			index = len(states)
			states = append(states, uninstalled)
		case states[index].IsMember:
			uninstalled.Application = states[index].Application
			index = len(states)
			states = append(states, uninstalled)
		case states[index].Remove && states[index].IsHealthy():
			states[index] = uninstalled
		}
		states[index].State = v1alpha1.ReportFailed
		states[index].Reason = refusal.Reason
		states[index].Message = fmt.Sprintf("refused the channel's intent %s: %s", text.ShortDigest(refusal.Intent), refusal.Message)
	}
	return states
}
