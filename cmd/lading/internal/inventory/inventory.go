// Package inventory finds the images and charts that a hub's clusters run, by rendering the digests that they report.
package inventory

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/bundle/spec"
	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/parallel"
	"lading.dev/lading/pkg/target"
	"lading.dev/lading/pkg/text"
)

// maxConcurrentRevisions bounds the memory that pulled bundles take.
const maxConcurrentRevisions = 8

// Options configure Read.
type Options struct {
	Registry *registry.Client
	// Repositories are searched for revisions that the hub has no record of.
	Repositories []string
	// Image selects the images that contain it. Chart selects the charts that it names, as NAME or NAME@VERSION.
	// If both are empty, everything is selected.
	Image, Chart string
}

// Component is a container image, or a chart and its version.
type Component struct {
	Image   string `json:"image,omitempty"`
	Chart   string `json:"chart,omitempty"`
	Version string `json:"version,omitempty"`
}

// String returns the image, or CHART@VERSION.
func (c Component) String() string { return cmp.Or(c.Image, c.Chart+"@"+c.Version) }

// Item is one component of one revision, and the clusters that run it.
type Item struct {
	Component
	// Name is the deployed name. Member is set if that is an application.
	Name      string             `json:"name"`
	Member    string             `json:"member,omitempty"`
	Reference registry.Reference `json:"reference"`
	Clusters  []Cluster          `json:"clusters"`
}

// Cluster is a cluster that runs a component, as of its last report.
type Cluster struct {
	Name   string `json:"name"`
	Online bool   `json:"online"`
	// Uncertain is true if the cluster may not run the component: it is between two revisions, or it rendered with
	// input that the hub does not have.
	Uncertain bool `json:"uncertain,omitempty"`
}

// Read returns the selected items, sorted by component. It also returns an error for each revision that it cannot read.
func Read(ctx context.Context, snapshot *status.Snapshot, options Options) ([]Item, []error) {
	deployments := listDeployments(snapshot)
	keys := slices.SortedFunc(maps.Keys(deployments), func(a, b revisionKey) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.shortDigest, b.shortDigest), cmp.Compare(a.repositoryHash, b.repositoryHash))
	})
	locator := newLocator(snapshot, options)
	results, errs := parallel.MapAll(maxConcurrentRevisions, keys, func(key revisionKey) ([]Item, error) {
		reference, err := locator.locate(ctx, key)
		var items []Item
		if err == nil {
			items, err = readRevision(ctx, Item{Name: key.name, Reference: reference}, deployments[key], options)
		}
		if err != nil {
			err = fmt.Errorf("%s@%s on %s: %w", key.name, key.shortDigest, formatClusterNames(deployments[key]), err)
		}
		return items, err
	})
	items := slices.Concat(results...)
	slices.SortStableFunc(items, func(a, b Item) int {
		return cmp.Or(cmp.Compare(a.Chart, b.Chart), cmp.Compare(a.Version, b.Version), cmp.Compare(a.Image, b.Image))
	})
	return items, slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

// readRevision returns a copy of revision for each selected component of its bundle, or of its members.
func readRevision(ctx context.Context, revision Item, deployments []deployment, options Options) ([]Item, error) {
	bundles, application, err := options.Registry.PullBundles(ctx, revision.Reference)
	if err != nil {
		return nil, err
	}
	results, errs := parallel.MapAll(maxConcurrentRevisions, bundles, func(bundle *format.Bundle) ([]Item, error) {
		if application == nil {
			return readBundle(ctx, revision, bundle, deployments, options)
		}
		member := revision
		member.Member = bundle.Config.Name
		bundleSpec, err := spec.Decode(bundle.Config)
		if err != nil {
			return nil, err
		}
		targeted := slices.DeleteFunc(slices.Clone(deployments), func(d deployment) bool {
			return d.areFactsCurrent && len(bundleSpec.OverrideTargets) > 0 && !target.MatchesAny(bundleSpec.OverrideTargets, d.facts)
		})
		return readBundle(ctx, member, bundle, targeted, options)
	})
	return slices.Concat(results...), cmp.Or(errs...)
}

func readBundle(ctx context.Context, revision Item, bundle *format.Bundle, deployments []deployment, options Options) ([]Item, error) {
	reader := newContentReader(bundle)
	clusters := map[Component][]Cluster{}
	var firstErr error
	for _, d := range deployments {
		rendered, err := reader.read(ctx, d)
		if err != nil && firstErr == nil {
			firstErr = fmt.Errorf("render %s for %s: %w", bundle.Config.Name, d.cluster.Name, err)
		}
		cluster := d.cluster
		cluster.Uncertain = cluster.Uncertain || rendered.isUncertain
		for _, component := range rendered.components {
			listed := clusters[component]
			if options.selects(component) && (len(listed) == 0 || listed[len(listed)-1].Name != cluster.Name) {
				clusters[component] = append(listed, cluster)
			}
		}
	}
	var items []Item
	for component, listed := range clusters {
		revision.Component = component
		revision.Clusters = listed
		items = append(items, revision)
	}
	return items, firstErr
}

func (o Options) selects(component Component) bool {
	if o.Image == "" && o.Chart == "" {
		return true
	}
	if component.Image != "" {
		return o.Image != "" && strings.Contains(component.Image, o.Image)
	}
	return o.Chart == component.Chart || o.Chart == component.String()
}

func formatClusterNames(deployments []deployment) string {
	var names []string
	for _, d := range deployments {
		names = append(names, d.cluster.Name)
	}
	return text.JoinTruncated(names, 10)
}
