package diff

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/bundle/spec"
	"lading.dev/lading/pkg/target"
)

// Removal is what happens on a cluster to a member that an application no longer has there.
type Removal string

// The values of Removal.
const (
	// RemovalUninstall is for a member that an application with prune no longer lists.
	RemovalUninstall Removal = "uninstall"
	// RemovalOrphan is for a member that keeps running.
	RemovalOrphan Removal = "orphan"
)

// Revision is one side of a comparison.
type Revision struct {
	Bundles []*format.Bundle
	// Application is the name of the application that Bundles are the members of, or "".
	Application string
	Prune       bool
}

// PullRevision returns the bundle or application at the full reference input.
func PullRevision(ctx context.Context, client *registry.Client, input string) (Revision, error) {
	reference, err := registry.ParseReference(input)
	if err != nil {
		return Revision{}, err
	}
	bundles, application, err := client.PullBundles(ctx, reference)
	if application == nil {
		return Revision{Bundles: bundles}, err
	}
	return Revision{Bundles: bundles, Application: application.Name(), Prune: application.Prune}, err
}

// BuildApplicationCases pairs the members of before and after by name, and omits those that are identical.
func BuildApplicationCases(before []*format.Bundle, after Revision, clusters []v1alpha1.Facts) ([]Case, error) {
	oldMembers := indexByName(before)
	newMembers := indexByName(after.Bundles)
	allMembers := maps.Clone(oldMembers)
	maps.Copy(allMembers, newMembers)
	var cases []Case
	for _, name := range slices.Sorted(maps.Keys(allMembers)) {
		if reflect.DeepEqual(oldMembers[name], newMembers[name]) {
			continue
		}
		memberCases, err := buildMemberCases(oldMembers[name], newMembers[name], after.Prune, clusters)
		if err != nil {
			return nil, err
		}
		cases = append(cases, memberCases...)
	}
	if len(cases) > 0 {
		return cases, nil
	}
	cases, err := buildBundleCases(nil, nil, clusters)
	for i := range cases {
		cases[i].Name = after.Application
	}
	return cases, err
}

func indexByName(bundles []*format.Bundle) map[string]*format.Bundle {
	byName := make(map[string]*format.Bundle, len(bundles))
	for _, bundle := range bundles {
		byName[bundle.Config.Name] = bundle
	}
	return byName
}

// buildMemberCases is buildBundleCases for a member, which a cluster has only if its overrideTargets match.
func buildMemberCases(before, after *format.Bundle, prune bool, clusters []v1alpha1.Facts) ([]Case, error) {
	oldTargets, err := decodeOverrideTargets(before)
	if err != nil {
		return nil, err
	}
	newTargets, err := decodeOverrideTargets(after)
	if err != nil {
		return nil, err
	}
	cases, err := buildBundleCases(before, after, clusters)
	if err != nil {
		return nil, err
	}
	for i := range cases {
		c := &cases[i]
		if isExcluded(oldTargets, c.Facts) {
			c.Old = nil
		}
		if isExcluded(newTargets, c.Facts) {
			c.New = nil
		}
		if c.New == nil {
			c.Removal = RemovalOrphan
		}
		if after == nil && prune {
			c.Removal = RemovalUninstall
		}
	}
	return slices.DeleteFunc(cases, func(c Case) bool { return c.Old == nil && c.New == nil }), nil
}

func decodeOverrideTargets(bundle *format.Bundle) ([]v1alpha1.Target, error) {
	if bundle == nil {
		return nil, nil
	}
	bundleSpec, err := spec.Decode(bundle.Config)
	if err != nil {
		return nil, err
	}
	return bundleSpec.OverrideTargets, nil
}

// isExcluded returns false for a placeholder cluster, whose facts are nil.
func isExcluded(overrideTargets []v1alpha1.Target, facts *v1alpha1.Facts) bool {
	return facts != nil && len(overrideTargets) > 0 && !target.MatchesAny(overrideTargets, facts)
}
