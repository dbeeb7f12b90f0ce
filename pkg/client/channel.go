package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"lading.dev/lading/artifacts/channel"
	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/rollout"
	"lading.dev/lading/pkg/target"
)

var (
	// ErrUnverifiedEntry means that a new intent would depend on an entry that neither the signer nor a trust policy vouches for.
	ErrUnverifiedEntry = errors.New("the channel's entry is not signed by this signer, so its targets cannot be kept")
	// ErrUnknownTargets means that the intent before a removal is no longer in the registry.
	ErrUnknownTargets = errors.New("the targets from before its removal are no longer in the registry")
	// ErrNotInChannel means that a channel has no entry with the name.
	ErrNotInChannel = errors.New("the channel has no entry with this name")
	// ErrGroupTarget means that a target of a channel names a ClusterGroup.
	ErrGroupTarget = errors.New("a cluster that follows a channel is in no ClusterGroup, so select it by name or label")
)

// The targets that match every cluster, and none.
var (
	allClusters = target.EncodeTargets([]v1alpha1.Target{{ClusterSelector: &metav1.LabelSelector{}}})
	noClusters  = target.EncodeTargets([]v1alpha1.Target{{}})
)

// ChannelOptions configure PublishToChannel.
type ChannelOptions struct {
	// Targets, if there are any, replace those of each entry.
	Targets []v1alpha1.Target
	// RemoveUntargeted, if set, replaces the entry's value.
	RemoveUntargeted *bool
	Commit           string
	// ConfirmPrune allows an application to prune more than half of its members.
	ConfirmPrune bool
	// Registry reads the index that an application replaces.
	Registry *registry.Client
}

// PublishToChannel makes artifacts, which must be in the channel's repository, the entries of their names. It withdraws
// the entries of bundles that have moved into one of the applications. It sets signing.PlanIntent.
func PublishToChannel(ctx context.Context, c *channel.Channel, artifacts []Artifact, options ChannelOptions, signing channel.PublishOptions) ([]channel.Published, error) {
	if slices.ContainsFunc(options.Targets, func(t v1alpha1.Target) bool { return t.ClusterGroup != "" || t.ClusterGroupSelector != nil }) {
		return nil, ErrGroupTarget
	}
	names := sets.New[string]()
	byName := map[string]Artifact{}
	for _, artifact := range artifacts {
		if other, isRepeated := byName[artifact.Name]; isRepeated && other.Digest != artifact.Digest {
			return nil, fmt.Errorf("%s and %s are both named %s; publish one of them", other.Reference(), artifact.Reference(), artifact.Name)
		}
		byName[artifact.Name] = artifact
		names.Insert(artifact.Name)
		if artifact.Application != nil {
			for _, member := range artifact.Application.Members {
				names.Insert(member.Name)
			}
		}
	}
	signing.PlanIntent = func(name string, predecessors channel.Predecessors) (*format.Intent, error) {
		artifact, isPublished := byName[name]
		if !isPublished {
			return sequenceIntent(planWithdrawal(predecessors), predecessors, time.Now()), nil
		}
		if err := checkChannelPrune(ctx, c.Repository, artifact, options, predecessors); err != nil {
			return nil, err
		}
		intent, err := planChannelInstall(artifact, options, predecessors)
		return sequenceIntent(intent, predecessors, time.Now()), err
	}
	results, err := c.Publish(ctx, sets.List(names), signing)
	return slices.DeleteFunc(results, func(result channel.Published) bool {
		return result.Entry == nil || (result.Entry == result.Verified && result.Entry.Intent.Remove)
	}), err
}

// RemoveFromChannel publishes the removal of names from clusters or, if there are none, from every cluster.
// It sets signing.PlanIntent.
func RemoveFromChannel(ctx context.Context, c *channel.Channel, names, clusters []string, signing channel.PublishOptions) ([]channel.Published, error) {
	signing.PlanIntent = func(_ string, predecessors channel.Predecessors) (*format.Intent, error) {
		intent, err := planChannelRemoval(clusters, predecessors)
		return sequenceIntent(intent, predecessors, time.Now()), err
	}
	return c.Publish(ctx, sets.List(sets.New(names...)), signing)
}

// IsWithdrawal reports whether intent ends a channel's entry and uninstalls nothing.
func IsWithdrawal(intent *format.Intent) bool {
	return intent.Remove && bytes.Equal(intent.Targets, noClusters)
}

// planWithdrawal returns the next intent of a name that is now a member of an application, or nil if no entry installs
// it. That entry would otherwise install its old digest again once the application has pruned the member.
func planWithdrawal(predecessors channel.Predecessors) *format.Intent {
	if findInstall(predecessors) == nil {
		return nil
	}
	return &format.Intent{Remove: true, Targets: noClusters}
}

// findInstall returns the current intent unless it is a removal. It is unverified if predecessors has no verified one.
func findInstall(predecessors channel.Predecessors) *format.Intent {
	entries := predecessors.Others
	if predecessors.Verified != nil {
		entries = []*channel.Entry{predecessors.Verified}
	}
	for _, entry := range entries {
		if entry.Intent != nil && !entry.Intent.Remove {
			return entry.Intent
		}
	}
	return nil
}

// checkChannelPrune returns an ErrPrune if artifact may prune more than half of the members of the entry that it replaces.
func checkChannelPrune(ctx context.Context, repository string, artifact Artifact, options ChannelOptions, predecessors channel.Predecessors) error {
	previous := findInstall(predecessors)
	if previous == nil || artifact.Application == nil || !artifact.Application.Prune || options.ConfirmPrune {
		return nil
	}
	members, err := readMembers(ctx, options.Registry, v1alpha1.Artifact{Repository: repository, Digest: previous.Digest.String()})
	installed := installedMembers{names: sets.New[string](), err: err}
	for _, member := range members {
		installed.names.Insert(member.Name)
	}
	return compareMembers(installed, artifact.Application).Err()
}

// planChannelInstall takes from predecessors only what is verified, and never widens the targets by default.
func planChannelInstall(artifact Artifact, options ChannelOptions, predecessors channel.Predecessors) (*format.Intent, error) {
	intent := &format.Intent{Digest: digest.Digest(artifact.Digest), Commit: options.Commit, OverrideTargetsHash: hashOverrideTargets(artifact)}
	last := predecessors.LastInstall
	if last != nil {
		intent.Targets = last.Targets
		intent.RemoveUntargeted = last.RemoveUntargeted
		// A cluster that is offline has not seen its removal yet. Naming it as a target installs there again.
		intent.RemoveFrom = slices.DeleteFunc(slices.Clone(last.RemoveFrom), func(cluster string) bool {
			return slices.Contains(options.Targets, v1alpha1.Target{ClusterName: cluster})
		})
	}
	if options.RemoveUntargeted != nil {
		intent.RemoveUntargeted = *options.RemoveUntargeted
	}
	isNarrower := func(entry *channel.Entry) bool {
		return entry.Intent != nil && (!bytes.Equal(entry.Intent.Targets, allClusters) || len(entry.Intent.RemoveFrom) > 0)
	}
	overrides := artifact.Spec.OverrideTargets
	switch {
	case len(options.Targets) > 0:
		intent.Targets = target.EncodeTargets(options.Targets)
	case len(overrides) > 0 && (last == nil || last.OverrideTargetsHash != intent.OverrideTargetsHash):
		intent.Targets = target.EncodeTargets(overrides)
	case last != nil:
	case predecessors.Verified != nil:
		return nil, ErrUnknownTargets
	case slices.ContainsFunc(predecessors.Others, isNarrower):
		return nil, ErrUnverifiedEntry
	default:
		intent.Targets = allClusters
	}
	return intent, nil
}

func planChannelRemoval(clusters []string, predecessors channel.Predecessors) (*format.Intent, error) {
	verified := predecessors.Verified
	switch {
	case verified == nil && len(predecessors.Others) == 0:
		return nil, ErrNotInChannel
	case len(clusters) == 0:
		return &format.Intent{Remove: true}, nil
	case verified == nil:
		return nil, ErrUnverifiedEntry
	case verified.Intent.Remove:
		return nil, errors.New("its entry is already a removal, which cannot be limited to some clusters")
	}
	intent := *verified.Intent
	intent.RemoveFrom = sets.List(sets.New(intent.RemoveFrom...).Insert(clusters...))
	return &intent, nil
}

// sequenceIntent gives intent, which may be nil, a sequence above the verified one. It returns nil if intent would
// change nothing.
func sequenceIntent(intent *format.Intent, predecessors channel.Predecessors, now time.Time) *format.Intent {
	if intent == nil {
		return nil
	}
	previous := &format.Intent{}
	if predecessors.Verified != nil {
		previous = predecessors.Verified.Intent
	}
	isSame := intent.Digest == previous.Digest && intent.Remove == previous.Remove && bytes.Equal(intent.Targets, previous.Targets) &&
		intent.RemoveUntargeted == previous.RemoveUntargeted && slices.Equal(intent.RemoveFrom, previous.RemoveFrom)
	if isSame && len(predecessors.Others) == 0 {
		return nil
	}
	intent.Sequence = rollout.NextSequence(previous.Sequence, now)
	return intent
}
