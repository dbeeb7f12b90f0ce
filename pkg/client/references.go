package client

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/artifacts/gc"
	"lading.dev/lading/pkg/api/v1alpha1"
)

// AllHistory is the historyDepth that keeps every revision in a Bundle's history.
const AllHistory = -1

const pageSize = 500

// referenceCollector records the digests that Lading's objects refer to.
type referenceCollector struct {
	referenced   *gc.ReferencedDigests
	historyDepth int
}

// ReadReferencedDigests adds to referenced the digests that one cluster's objects refer to, including historyDepth earlier
// revisions of each Bundle. It reads every namespace, because hubs may share a repository. It returns an error if any
// list fails, because a partial result would make referenced content look unused.
func ReadReferencedDigests(ctx context.Context, c client.Reader, referenced *gc.ReferencedDigests, historyDepth int) error {
	collector := referenceCollector{referenced: referenced, historyDepth: historyDepth}
	// A digest propagates from a Bundle to Assignments, Releases and Reports. Listing in that order cannot miss one.
	bundleErr := listPages(ctx, c, &v1alpha1.BundleList{}, collector.addBundle)
	assignmentErr := listPages(ctx, c, &v1alpha1.AssignmentList{}, collector.addAssignment)
	releaseErr := listPages(ctx, c, &v1alpha1.ReleaseList{}, collector.addRelease)
	reportErr := listPages(ctx, c, &v1alpha1.ReportList{}, collector.addReport)
	noHub := meta.IsNoMatchError(bundleErr) && meta.IsNoMatchError(assignmentErr) && meta.IsNoMatchError(reportErr)
	noAgent := meta.IsNoMatchError(releaseErr)
	switch {
	case noHub && noAgent:
		return ErrNoResources
	case noHub:
		return releaseErr
	case noAgent:
		return cmp.Or(bundleErr, assignmentErr, reportErr)
	}
	return cmp.Or(bundleErr, assignmentErr, releaseErr, reportErr)
}

func (c referenceCollector) addBundle(bundle *v1alpha1.Bundle) {
	c.referenced.AddBundleName(bundle.Name)
	c.referenced.Add(bundle.Name, bundle.Spec.Digest, "current revision")
	keptDigests := []string{bundle.Spec.Digest}
	for _, revision := range bundle.Status.History {
		if !slices.Contains(keptDigests, revision.Digest) && (c.historyDepth == AllHistory || len(keptDigests) <= c.historyDepth) {
			keptDigests = append(keptDigests, revision.Digest)
			c.referenced.Add(bundle.Name, revision.Digest, "rollback history")
		}
	}
	if bundle.Spec.Fallback != "" {
		c.referenced.Add(bundle.Name, bundle.Spec.Fallback, "fallback of the current intent")
	}
	for _, pin := range bundle.Spec.Pins {
		c.referenced.Add(bundle.Name, pin.Digest, "pinned on cluster "+pin.Cluster)
	}
	if bundle.Status.Proven != nil {
		c.referenced.Add(bundle.Name, bundle.Status.Proven.Digest, "last known good revision")
	}
}

func (c referenceCollector) addAssignment(assignment *v1alpha1.Assignment) {
	for _, entry := range assignment.Spec.Entries {
		c.referenced.Add(entry.Name, entry.Digest, "assigned to cluster "+assignment.Name)
	}
}

// addReport covers offline clusters and orphans, of which the hub has no other record.
func (c referenceCollector) addReport(report *v1alpha1.Report) {
	states := slices.Collect(maps.Values(report.Status.ParseStates()))
	if report.Imported != nil {
		states = slices.AppendSeq(states, maps.Values(report.Imported.ParseStates()))
	}
	for _, state := range states {
		c.referenced.Add(state.Name, state.Digest, "reported by cluster "+report.Name)
		c.referenced.Add(state.Name, state.Applied, "reported by cluster "+report.Name)
		c.referenced.Add(state.Application, state.Index, "signs the orphan "+state.Name+" on cluster "+report.Name)
	}
}

func (c referenceCollector) addRelease(release *v1alpha1.Release) {
	c.referenced.AddBundleName(release.Name)
	c.referenced.Add(release.Name, release.Spec.Digest, "Release "+release.Namespace+"/"+release.Name)
	c.referenced.Add(release.Name, release.Status.AppliedDigest, "Release "+release.Namespace+"/"+release.Name)
	if expanded := release.Status.Application; expanded != nil {
		c.referenced.Add(release.Name, expanded.Digest, "Release "+release.Namespace+"/"+release.Name)
	}
	if release.IsOrphanedMember() {
		c.referenced.Add(release.Spec.Application.Name, release.Spec.Application.Digest, "signs the orphan "+release.Namespace+"/"+release.Name)
	}
}

// listPages calls visit for every object of the kind of emptyList, listing pageSize objects at a time.
func listPages[T runtime.Object](ctx context.Context, c client.Reader, emptyList client.ObjectList, visit func(T)) error {
	continueToken := ""
	for {
		page := emptyList.DeepCopyObject().(client.ObjectList)
		if err := c.List(ctx, page, client.Limit(pageSize), client.Continue(continueToken)); err != nil {
			return err
		}
		err := meta.EachListItem(page, func(object runtime.Object) error {
			visit(object.(T))
			return nil
		})
		continueToken = page.GetContinue()
		if err != nil || continueToken == "" {
			return err
		}
	}
}
