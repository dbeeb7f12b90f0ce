package inventory

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/api/v1alpha1"
	ladingclient "lading.dev/lading/pkg/client"
	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/target"
	"lading.dev/lading/pkg/text"
)

// ErrUnknownRepository means that neither the hub nor Options.Repositories says where a reported revision is stored.
var ErrUnknownRepository = errors.New("the hub does not know its repository")

// revisionKey is a revision as Reports name it.
type revisionKey struct {
	name, shortDigest, repositoryHash string
	// application is set for an orphaned member.
	application string
}

// deployment is one revision on one cluster.
type deployment struct {
	cluster Cluster
	facts   *v1alpha1.Facts
	// areFactsCurrent is false if the cluster rendered with facts that the hub no longer has.
	areFactsCurrent bool
}

// listDeployments returns the revisions that the clusters of snapshot last reported. A revision that a cluster has
// started and not completed may run in part, beside the one before it.
func listDeployments(snapshot *status.Snapshot) map[revisionKey][]deployment {
	deployments := map[revisionKey][]deployment{}
	for _, name := range slices.Sorted(maps.Keys(snapshot.Reports)) {
		facts := getFacts(snapshot, name)
		factsID := facts.ID()
		cluster := snapshot.Clusters[name]
		isOnline := cluster != nil && cluster.Status.Online && !snapshot.Controller.IsDown()
		for _, state := range parseLatestStates(snapshot.Reports[name], cluster, isOnline) {
			add := func(shortDigest string, isUncertain bool) {
				key := revisionKey{name: state.Name, shortDigest: shortDigest, repositoryHash: state.Repository, application: state.Application}
				deployments[key] = append(deployments[key], deployment{
					cluster: Cluster{Name: name, Online: isOnline, Uncertain: isUncertain},
					facts:   facts, areFactsCurrent: state.Facts == factsID,
				})
			}
			// An adopted bundle is listed as a member of its application.
			if (state.Remove && state.IsHealthy()) || state.Reason == v1alpha1.ReasonApplicationMember {
				continue
			}
			isStarted := !state.Remove && state.Digest != state.Applied && state.State != v1alpha1.ReportAccepted
			if state.Applied != "" {
				add(state.Applied, isStarted || state.Remove)
			}
			if isStarted {
				add(state.Digest, true)
			}
		}
	}
	return deployments
}

// parseLatestStates returns the states of an imported site report if it is newer than the agent's own, and otherwise the
// agent's. cluster may be nil.
func parseLatestStates(report *v1alpha1.Report, cluster *v1alpha1.Cluster, isOnline bool) map[string]*v1alpha1.ReleaseState {
	lastContact := report.Status.HeartbeatTime(time.Now())
	if cluster != nil && cluster.Status.LastContact != nil {
		lastContact = cluster.Status.LastContact.Time
	}
	if isOnline || !status.IsImportNewer(report, lastContact) {
		return report.Status.ParseStates()
	}
	states := report.Imported.ParseStates()
	// A line with no repository is a refused entry of the channel, which installed nothing.
	maps.DeleteFunc(states, func(_ string, state *v1alpha1.ReleaseState) bool { return state.Repository == "" })
	return states
}

// getFacts prefers the facts that the cluster was assigned, which stay unchanged while it is paused.
func getFacts(snapshot *status.Snapshot, name string) *v1alpha1.Facts {
	if assignment := snapshot.Assignments[name]; assignment != nil && assignment.Spec.Facts != nil {
		return assignment.Spec.Facts
	}
	if cluster := snapshot.Clusters[name]; cluster != nil {
		return new(target.BuildFacts(cluster, nil))
	}
	return &v1alpha1.Facts{Name: name}
}

// locator finds the full reference of a reported revision.
type locator struct {
	registry *registry.Client
	// artifacts holds every artifact that the hub has a record of, by short digest.
	artifacts map[string]v1alpha1.Artifact
	// repositoriesByName holds the repositories of those artifacts.
	repositoriesByName map[string][]string
	extraRepositories  []string
}

func newLocator(snapshot *status.Snapshot, options Options) *locator {
	l := &locator{
		registry: options.Registry, extraRepositories: options.Repositories,
		artifacts: map[string]v1alpha1.Artifact{}, repositoriesByName: map[string][]string{},
	}
	for name, bundle := range snapshot.Bundles {
		for _, artifact := range ladingclient.ListArtifacts(bundle) {
			l.addArtifact(name, artifact)
		}
	}
	for _, assignment := range snapshot.Assignments {
		for i, entry := range assignment.Spec.Entries {
			l.addArtifact(entry.Name, assignment.Spec.ResolveArtifact(&assignment.Spec.Entries[i]))
		}
	}
	return l
}

func (l *locator) addArtifact(name string, artifact v1alpha1.Artifact) {
	if artifact.Digest == "" {
		return
	}
	shortDigest := text.ShortDigest(artifact.Digest)
	l.artifacts[shortDigest] = cmp.Or(l.artifacts[shortDigest], artifact)
	if !slices.Contains(l.repositoriesByName[name], artifact.Repository) {
		l.repositoriesByName[name] = append(l.repositoriesByName[name], artifact.Repository)
	}
}

// locate searches the registry for a revision that has left the hub's history.
func (l *locator) locate(ctx context.Context, key revisionKey) (registry.Reference, error) {
	if artifact, found := l.artifacts[key.shortDigest]; found {
		return registry.ParseReference(artifact.Reference())
	}
	repositories := slices.Concat(l.repositoriesByName[key.name], l.repositoriesByName[key.application], l.extraRepositories)
	for _, known := range l.repositoriesByName {
		for _, repository := range known {
			if v1alpha1.HashRepository(repository) == key.repositoryHash {
				repositories = append(repositories, repository)
			}
		}
	}
	slices.Sort(repositories)
	err := ErrUnknownRepository
	for _, repository := range slices.Compact(repositories) {
		var reference registry.Reference
		reference, err = l.registry.ExpandDigest(ctx, repository, key.shortDigest)
		if err == nil {
			return reference, nil
		}
	}
	return registry.Reference{}, err
}
