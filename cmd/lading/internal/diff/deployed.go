package diff

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/kube"
	"lading.dev/lading/pkg/target"
)

// Deployed is the desired state in one namespace of a hub, or of a cluster with no hub.
type Deployed struct {
	hub       client.Client
	namespace string
	registry  *registry.Client
	clusters  []v1alpha1.Facts
	bundles   map[string]*v1alpha1.Bundle
	releases  map[string]*v1alpha1.Release
	// assigned holds the artifact that the rollout has assigned for each cluster and bundle.
	assigned map[assignmentKey]v1alpha1.Artifact
	pulled   map[v1alpha1.Artifact]*format.Bundle
	// newTargets, if set, replace the targets of the Bundle that is compared.
	newTargets []v1alpha1.Target
	// isLocal is true if every bundle is compared as a Release. agentFacts may be nil.
	isLocal    bool
	agentFacts *v1alpha1.AgentFacts
}

type assignmentKey struct{ cluster, bundle string }

// ReadDeployed reads namespace. If clusterNames is not empty, it includes only those clusters.
func ReadDeployed(ctx context.Context, c client.Client, namespace string, registryClient *registry.Client, clusterNames ...string) (*Deployed, error) {
	var bundles v1alpha1.BundleList
	var releases v1alpha1.ReleaseList
	var assignments v1alpha1.AssignmentList
	listObjects := func(into client.ObjectList) error { return c.List(ctx, into, client.InNamespace(namespace)) }
	d := &Deployed{
		hub: c, namespace: namespace,
		registry: registryClient, bundles: map[string]*v1alpha1.Bundle{}, releases: map[string]*v1alpha1.Release{},
		assigned: map[assignmentKey]v1alpha1.Artifact{}, pulled: map[v1alpha1.Artifact]*format.Bundle{},
	}
	err := listObjects(&bundles)
	switch {
	case len(bundles.Items) > 0:
		d.clusters, err = ReadClusterFacts(ctx, c, namespace, clusterNames...)
		if err == nil {
			err = listObjects(&assignments)
		}
	case err == nil || meta.IsNoMatchError(err) || apierrors.IsForbidden(err):
		if releaseErr := listObjects(&releases); releaseErr == nil {
			err = nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read what is deployed in namespace %s: %w", namespace, kube.ClassifyError(err))
	}
	for i, bundle := range bundles.Items {
		d.bundles[bundle.Name] = &bundles.Items[i]
	}
	for i, release := range releases.Items {
		d.releases[release.Name] = &releases.Items[i]
	}
	for _, assignment := range assignments.Items {
		for _, entry := range assignment.Spec.Entries {
			if !entry.Remove {
				d.assigned[assignmentKey{cluster: assignment.Name, bundle: entry.Name}] = assignment.Spec.ResolveArtifact(&entry)
			}
		}
	}
	return d, nil
}

// InferDefaultName returns the default name prefix that push used for application. If that is not deployed, it returns
// the prefix that is the same for every deployed bundle, or "".
func (d *Deployed) InferDefaultName(application string) string {
	if bundle := d.bundles[application]; bundle != nil {
		return path.Base(bundle.Spec.Repository)
	}
	if release := d.releases[application]; release != nil {
		return path.Base(release.Spec.Repository)
	}
	var names []string
	for _, bundle := range d.bundles {
		names = append(names, path.Base(bundle.Spec.Repository))
	}
	for _, release := range d.releases {
		names = append(names, path.Base(release.Spec.Repository))
	}
	names = slices.Compact(names)
	if len(names) == 1 {
		return names[0]
	}
	return ""
}

// Has reports whether a bundle of that name is deployed.
func (d *Deployed) Has(name string) bool { return d.bundles[name] != nil || d.releases[name] != nil }

// BuildCases pairs newBundle with the revision that each targeted cluster is assigned. During a rollout, that may be
// older than the Bundle's revision.
func (d *Deployed) BuildCases(ctx context.Context, newBundle *format.Bundle) ([]Case, error) {
	name := newBundle.Config.Name
	if release := d.releases[name]; d.isLocal || (release != nil && !release.Spec.Remove) {
		return d.buildLocalCases(ctx, newBundle)
	}
	bundle := d.bundles[name]
	if bundle == nil || bundle.Spec.Remove {
		return buildBundleCases(nil, newBundle, nil)
	}
	var cases []Case
	for i := range d.clusters {
		facts := &d.clusters[i]
		if !d.receivesRevision(bundle, facts) {
			continue
		}
		oldBundle, err := d.pull(ctx, d.getAssignedArtifact(bundle, facts))
		if err != nil {
			return nil, err
		}
		cases = append(cases, Case{Cluster: facts.Name, Old: oldBundle, New: newBundle, Facts: facts})
	}
	return cases, nil
}

// SetTargets makes the comparison use targets for the Bundle name, which need not exist.
func (d *Deployed) SetTargets(ctx context.Context, name string, targets []v1alpha1.Target) (err error) {
	d.newTargets = targets
	if bundle := d.bundles[name]; bundle == nil || bundle.Spec.Remove {
		d.bundles[name] = &v1alpha1.Bundle{Name: name}
	}
	if d.clusters == nil {
		d.clusters, err = ReadClusterFacts(ctx, d.hub, d.namespace)
	}
	return err
}

// receivesRevision reports whether the cluster with facts would get a new revision of bundle.
func (d *Deployed) receivesRevision(bundle *v1alpha1.Bundle, facts *v1alpha1.Facts) bool {
	targets := bundle.Spec.Targets
	if len(d.newTargets) > 0 {
		targets = d.newTargets
	}
	return target.MatchesAny(targets, facts) && bundle.Spec.FindPin(facts.Name) == nil
}

// getAssignedArtifact returns the artifact of bundle on the cluster with facts, or the zero value for a new target.
func (d *Deployed) getAssignedArtifact(bundle *v1alpha1.Bundle, facts *v1alpha1.Facts) v1alpha1.Artifact {
	if !target.MatchesAny(bundle.Spec.Targets, facts) {
		return v1alpha1.Artifact{}
	}
	return cmp.Or(d.assigned[assignmentKey{cluster: facts.Name, bundle: bundle.Name}], bundle.Spec.Artifact)
}

// pull fetches each artifact only once. It returns nil for the zero artifact.
func (d *Deployed) pull(ctx context.Context, artifact v1alpha1.Artifact) (*format.Bundle, error) {
	if bundle := d.pulled[artifact]; bundle != nil || artifact.Digest == "" {
		return bundle, nil
	}
	reference, err := registry.ParseReference(artifact.Reference())
	if err != nil {
		return nil, err
	}
	bundle, err := d.registry.Pull(ctx, reference)
	if err != nil {
		return nil, err
	}
	d.pulled[artifact] = bundle
	return bundle, nil
}
