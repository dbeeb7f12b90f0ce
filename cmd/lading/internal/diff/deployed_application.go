package diff

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/kube"
	"lading.dev/lading/pkg/parallel"
	"lading.dev/lading/pkg/render"
	"lading.dev/lading/pkg/target"
)

const (
	maxConcurrentPulls = 16
	// applicationSearchTimeout keeps the unreachable registry of an unrelated Bundle from delaying a diff for long.
	applicationSearchTimeout = 10 * time.Second
)

// FindApplication returns the deployed application that has the most of bundles as members, or nil if none has any.
// It skips the Bundles whose artifact cannot be read.
func (d *Deployed) FindApplication(ctx context.Context, bundles []*format.Bundle) *format.Application {
	byName := indexByName(bundles)
	var candidates []v1alpha1.Artifact
	for _, name := range slices.Sorted(maps.Keys(d.bundles)) {
		if byName[name] == nil && !d.bundles[name].Spec.Remove {
			candidates = append(candidates, d.bundles[name].Spec.Artifact)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.releases)) {
		if release := d.releases[name]; release.Status.Application != nil && !release.Spec.Remove {
			candidates = append(candidates, release.Spec.Artifact)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, applicationSearchTimeout)
	defer cancel()
	roots, _ := parallel.MapAll(maxConcurrentPulls, candidates, func(artifact v1alpha1.Artifact) (format.Root, error) {
		return d.registry.PullIndex(ctx, toReference(artifact))
	})
	var best *format.Application
	bestCount := 0
	for _, root := range roots {
		application, isApplication := root.(*format.Application)
		if !isApplication {
			continue
		}
		sharedCount := len(slices.DeleteFunc(slices.Clone(application.Members), func(member format.Member) bool { return byName[member.Name] == nil }))
		if sharedCount > bestCount {
			best = application
			bestCount = sharedCount
		}
	}
	return best
}

func toReference(artifact v1alpha1.Artifact) registry.Reference {
	return registry.Reference{Repository: artifact.Repository, Digest: digest.Digest(artifact.Digest)}
}

// HasApplication reports whether the application name is deployed, and is not being removed.
func (d *Deployed) HasApplication(name string) bool {
	if release := d.releases[name]; release != nil {
		return !release.Spec.Remove
	}
	return d.bundles[name] != nil && !d.bundles[name].Spec.Remove
}

// BuildApplicationCases compares revision with the members that each cluster is assigned. HasApplication must be true
// for its application.
func (d *Deployed) BuildApplicationCases(ctx context.Context, revision Revision) ([]Case, error) {
	puller := &memberPuller{registry: d.registry, newBundles: revision.Bundles, bundles: map[digest.Digest]*format.Bundle{}, members: map[v1alpha1.Artifact][]*format.Bundle{}}
	if release := d.releases[revision.Application]; release != nil {
		return d.buildLocalApplicationCases(ctx, release, revision, puller)
	}
	orphans, err := d.readPrunedOrphans(ctx, revision)
	if err != nil {
		return nil, err
	}
	bundle := d.bundles[revision.Application]
	var cases []Case
	for i := range d.clusters {
		facts := &d.clusters[i]
		if !d.receivesRevision(bundle, facts) {
			continue
		}
		members, err := puller.pullMembers(ctx, d.getAssignedArtifact(bundle, facts))
		if err != nil {
			return nil, err
		}
		oldMembers := indexByName(members)
		// A bundle that joins the application is compared with the revision that it runs on its own.
		for _, newMember := range revision.Bundles {
			name := newMember.Config.Name
			artifact, isAssigned := d.assigned[assignmentKey{cluster: facts.Name, bundle: name}]
			if oldMembers[name] != nil || !isAssigned {
				continue
			}
			oldMembers[name], err = d.pull(ctx, artifact)
			if err != nil {
				return nil, err
			}
		}
		clusterCases, err := BuildApplicationCases(slices.Collect(maps.Values(oldMembers)), revision, d.clusters[i:i+1])
		if err != nil {
			return nil, err
		}
		cases = append(cases, clusterCases...)
		for _, name := range orphans[facts.Name] {
			if oldMembers[name] == nil {
				cases = append(cases, Case{Name: name, Cluster: facts.Name, Removal: RemovalUninstall})
			}
		}
	}
	slices.SortStableFunc(cases, func(a, b Case) int { return cmp.Compare(a.getName(), b.getName()) })
	return cases, nil
}

// readPrunedOrphans returns, by cluster, the reported orphans of earlier revisions that revision would uninstall.
func (d *Deployed) readPrunedOrphans(ctx context.Context, revision Revision) (map[string][]string, error) {
	if !revision.Prune {
		return nil, nil
	}
	var reports v1alpha1.ReportList
	if err := d.hub.List(ctx, &reports, client.InNamespace(d.namespace)); err != nil {
		return nil, fmt.Errorf("list the Reports in namespace %s, for the orphans that prune uninstalls: %w", d.namespace, kube.ClassifyError(err))
	}
	newMembers := indexByName(revision.Bundles)
	orphans := map[string][]string{}
	for _, report := range reports.Items {
		for name, state := range report.Status.ParseStates() {
			if state.Application == revision.Application && state.Index != "" && newMembers[name] == nil {
				orphans[report.Name] = append(orphans[report.Name], name)
			}
		}
	}
	return orphans, nil
}

// buildLocalApplicationCases compares revision with the member Releases of application.
func (d *Deployed) buildLocalApplicationCases(ctx context.Context, application *v1alpha1.Release, revision Revision, puller *memberPuller) ([]Case, error) {
	facts := target.OverrideFacts(application.Spec.Facts, cmp.Or(d.agentFacts, d.findAgentFacts(application.Name)))
	newMembers := indexByName(revision.Bundles)
	var artifacts []v1alpha1.Artifact
	for name, release := range d.releases {
		membership := release.Spec.Application
		isMember := membership != nil && membership.Name == application.Name
		// An earlier orphan that stays one is not a change.
		isAffected := newMembers[name] != nil || isMember && (!membership.Orphan || revision.Prune)
		if isAffected && !release.Spec.Remove {
			artifacts = append(artifacts, release.Spec.Artifact)
		}
	}
	oldMembers, err := puller.pullBundles(ctx, artifacts)
	if err != nil {
		return nil, err
	}
	cases, err := BuildApplicationCases(oldMembers, revision, []v1alpha1.Facts{facts})
	if err != nil {
		return nil, err
	}
	for i, c := range cases {
		cases[i].Cluster = "this cluster"
		if c.New == nil || application.Spec.Facts != nil {
			continue
		}
		if err := render.CheckRequiredFacts(c.New, &facts); err != nil {
			return nil, fmt.Errorf("%s: %w", c.getName(), err)
		}
	}
	return cases, nil
}

// memberPuller pulls each deployed member once, and only if it is not one of newBundles.
type memberPuller struct {
	registry   *registry.Client
	newBundles []*format.Bundle
	bundles    map[digest.Digest]*format.Bundle
	// members caches the results of pullMembers.
	members map[v1alpha1.Artifact][]*format.Bundle
}

// pullMembers returns the members of artifact, or artifact itself if it is a bundle. It returns nil for the zero artifact.
func (p *memberPuller) pullMembers(ctx context.Context, artifact v1alpha1.Artifact) ([]*format.Bundle, error) {
	if members, found := p.members[artifact]; found || artifact.Digest == "" {
		return members, nil
	}
	_, root, err := p.registry.PullRoot(ctx, toReference(artifact))
	if err != nil {
		return nil, err
	}
	artifacts := []v1alpha1.Artifact{artifact}
	if application, isApplication := root.(*format.Application); isApplication {
		artifacts = nil
		for _, member := range application.Members {
			artifacts = append(artifacts, v1alpha1.Artifact{Repository: artifact.Repository, Digest: member.Digest.String()})
		}
	}
	p.members[artifact], err = p.pullBundles(ctx, artifacts)
	return p.members[artifact], err
}

func (p *memberPuller) pullBundles(ctx context.Context, artifacts []v1alpha1.Artifact) ([]*format.Bundle, error) {
	p.addNewBundles()
	bundles, err := parallel.Map(ctx, maxConcurrentPulls, artifacts, func(ctx context.Context, artifact v1alpha1.Artifact) (*format.Bundle, error) {
		if bundle := p.bundles[digest.Digest(artifact.Digest)]; bundle != nil {
			return bundle, nil
		}
		return p.registry.Pull(ctx, toReference(artifact))
	})
	if err != nil {
		return nil, err
	}
	for i, artifact := range artifacts {
		p.bundles[digest.Digest(artifact.Digest)] = bundles[i]
	}
	return bundles, nil
}

// addNewBundles stores each of p.newBundles under the digests that a push would give it.
func (p *memberPuller) addNewBundles() {
	for _, options := range [][]format.Option{nil, {format.AsImage()}} {
		// A bundle that cannot be packed was never pushed.
		packed, _ := parallel.MapCPU(p.newBundles, func(bundle *format.Bundle) (*format.Artifact, error) { return format.Pack(bundle, options...) })
		for i, artifact := range packed {
			if artifact != nil {
				p.bundles[artifact.Manifest.Digest] = p.newBundles[i]
			}
		}
	}
	p.newBundles = nil
}
