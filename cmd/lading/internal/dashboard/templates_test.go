package dashboard

import (
	"errors"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"text/template/parse"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/cmd/lading/internal/diff"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/client/audit"
	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/rollout"
)

// branchCoverage holds the location of each template and branch that has not been executed.
type branchCoverage map[string]bool

// instrumentTemplates makes every template and branch of templates remove itself from the result when it is executed.
func instrumentTemplates(t *testing.T, templates *template.Template) branchCoverage {
	coverage := branchCoverage{}
	funcs := template.FuncMap{"markExecuted": func(location string) string {
		delete(coverage, location)
		return ""
	}}
	templates.Funcs(funcs)
	var instrumentList func(tree *parse.Tree, list *parse.ListNode)
	instrumentList = func(tree *parse.Tree, list *parse.ListNode) {
		if list == nil {
			return
		}
		for _, node := range list.Nodes {
			if branch := asBranch(node); branch != nil {
				instrumentList(tree, branch.List)
				instrumentList(tree, branch.ElseList)
			}
		}
		location, _ := tree.ErrorContext(list)
		coverage[location] = true
		// An assignment prints nothing, so it is valid in every HTML context.
		marker, err := parse.Parse("marker", fmt.Sprintf("{{$executed := markExecuted %q}}", location), "", "", funcs)
		if err != nil {
			t.Fatal(err)
		}
		list.Nodes = slices.Insert(list.Nodes, 0, marker["marker"].Root.Nodes...)
	}
	for _, defined := range templates.Templates() {
		// The template of a file that has only definitions is empty, and is never executed.
		if defined.Tree != nil && !parse.IsEmptyTree(defined.Tree.Root) {
			instrumentList(defined.Tree, defined.Tree.Root)
		}
	}
	return coverage
}

func asBranch(node parse.Node) *parse.BranchNode {
	switch node := node.(type) {
	case *parse.IfNode:
		return &node.BranchNode
	case *parse.WithNode:
		return &node.BranchNode
	case *parse.RangeNode:
		return &node.BranchNode
	}
	return nil
}

// newBundleObject returns a Bundle that has had the digests old and new, with an entry of its audit log for the second.
func newBundleObject(name string) *v1alpha1.Bundle {
	bundle := &v1alpha1.Bundle{Name: name, Generation: 3, Annotations: map[string]string{audit.Annotation: "ci\t2027-01-05T10:00:00Z\t2\t2\tnew\tdeploy"}}
	bundle.Spec = v1alpha1.BundleSpec{Repository: name, Digest: "new", Sequence: 2, Commit: "c0ffee"}
	bundle.Status.ObservedGeneration = bundle.Generation
	bundle.Status.History = []v1alpha1.Revision{{Repository: name, Digest: "new", Sequence: 2, Commit: "c0ffee"}, {Repository: name, Digest: "old", Sequence: 1}}
	return bundle
}

// newVariedView extends newFailedView with bundles and clusters that set, or omit, each optional field.
func newVariedView(d *Dashboard) *status.View {
	view := newFailedView(denseThreshold, "disk full"+v1alpha1.DetailSeparator+"on node n1")
	web := view.Bundles[0]
	web.Partitions = []status.Partition{{Name: "canary"}, {Name: "main"}}
	web.Problems[0].Clusters = slices.Repeat(web.Problems[0].Clusters, maxListedNames+1)
	web.Failures = web.Problems
	web.Paused = true
	web.Pins = []status.Pin{{Cluster: "edge-00002"}}
	web.OrphanedMembers = []string{"cache"}
	web.Placements[2].Pinned = true
	web.Placements[2].Members = []*status.Placement{{Bundle: "api", State: rollout.Failed}}

	disconnected, neverConnected := view.Clusters[0], view.Clusters[1]
	for _, cluster := range []*status.Cluster{disconnected, neverConnected} {
		cluster.Online = false
		cluster.Placements[0].State = rollout.Offline
	}
	disconnected.LastContact = time.Now()
	disconnected.CredentialExpires = time.Now()
	disconnected.Paused = true
	disconnected.Deleted = true
	*disconnected.Placements[0] = status.Placement{
		Bundle: "web", Cluster: disconnected.Name, State: rollout.Offline, Reason: "Unreachable", Desired: "new", Applied: "old",
	}
	view.Clusters = append(view.Clusters, &status.Cluster{Name: "unused"})

	objects := map[string]*v1alpha1.Bundle{"app": newBundleObject("app"), "broken": newBundleObject("broken"), "busy": newBundleObject("busy")}
	view.Bundles = status.BuildView(&status.Snapshot{Bundles: objects}, time.Now()).Bundles
	view.Bundles = append(view.Bundles, &status.Bundle{Name: "deleted", Deleted: true}, &status.Bundle{Name: "stalled", Stalled: true}, web)
	registryErr := errors.New("the registry is down")
	for key, stored := range map[string]any{
		"members app@new":    result[[]format.Member]{Value: []format.Member{{Name: "db"}}},
		"members broken@new": result[[]format.Member]{Err: registryErr},
		"diff app@old app@new": result[[]diff.Group]{Value: []diff.Group{
			{Error: "no"}, {Removal: diff.RemovalOrphan}, {Diff: strings.Repeat("+a\n", maxDiffLines+1)},
		}},
		"diff broken@old broken@new": result[[]diff.Group]{Err: registryErr},
		"diff busy@old busy@new":     result[[]diff.Group]{IsPending: true},
	} {
		d.artifacts.results.Add(key, stored, time.Hour)
	}
	return view
}

// addEnvironments makes hub the environment after dev, which has proven another digest, and before one that is unreadable.
func addEnvironments(d *Dashboard) *status.View {
	order := []string{"dev", "hub", "unreadable"}
	d.setEnvironments(map[string][]string{"dev": order, "hub": order, "unreadable": order})
	buildView := func(bundles map[string]*v1alpha1.Bundle) *status.View {
		return status.BuildView(&status.Snapshot{Bundles: bundles, Controller: &status.Liveness{Up: true}}, time.Now())
	}
	proven := newBundleObject("app")
	proven.Spec.Digest = "newer"
	proven.Status.Proven = &v1alpha1.Revision{Artifact: proven.Spec.Artifact, Sequence: proven.Spec.Sequence}
	proven.Status.Progress = v1alpha1.Progress{Digest: proven.Spec.Digest, Sequence: proven.Spec.Sequence, Complete: true}
	proven.Status.Counts = v1alpha1.Counts{Targeted: 1, Ready: 1}
	proven.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonDeployed}}
	d.Update("dev", buildView(map[string]*v1alpha1.Bundle{"app": proven, "trial": newBundleObject("trial")}), nil)
	return buildView(map[string]*v1alpha1.Bundle{"app": newBundleObject("app")})
}

// A template names Go fields and methods that the compiler does not check, so only executing it finds a stale name.
func TestTemplates_ExecuteEveryBranch(t *testing.T) {
	templates := parseTemplates()
	unexecuted := instrumentTemplates(t, templates)
	readErr := errors.New("connection refused")
	releases := []*status.Placement{{Bundle: "local"}}
	for _, test := range []struct {
		view      *status.View
		buildView func(*Dashboard) *status.View
		err       error
		paths     []string
	}{
		{paths: []string{"/"}},
		{err: readErr, paths: []string{"/"}},
		{view: &status.View{}, err: readErr, paths: []string{"/"}},
		{view: &status.View{Releases: releases}, paths: []string{"/", "/?q=nothing"}},
		{view: &status.View{Releases: releases, HasHub: true}, paths: []string{"/"}},
		{view: &status.View{Releases: releases, Channel: &v1alpha1.ChannelStatus{}}, paths: []string{"/"}},
		{view: status.BuildView(&status.Snapshot{
			Clusters: map[string]*v1alpha1.Cluster{"edge": {}}, Controller: &status.Liveness{Reason: status.ReasonControllerDown},
		}, time.Now()), paths: []string{"/", "/clusters/edge"}},
		{buildView: addEnvironments, paths: []string{"/"}},
		{buildView: newVariedView, paths: []string{
			"/", "/?q=nothing", "/?group=label:rack&page=2&selector=rack", "/?state=other", "/?sort=name",
			"/bundles/web", "/bundles/web?state=offline", "/bundles/web?cause=other", "/bundles/stalled", "/bundles/deleted", "/bundles/missing",
			"/bundles/app", "/bundles/broken", "/bundles/app/diff?from=old&to=new", "/bundles/broken/diff?from=old&to=new", "/bundles/busy/diff?from=old&to=new",
			"/clusters/edge-00000", "/clusters/edge-00000?q=nothing", "/clusters/edge-00002", "/clusters/edge-00003", "/clusters/unused",
		}},
	} {
		d := newEmptyDashboard()
		d.templates = templates
		if test.buildView != nil {
			test.view = test.buildView(d)
		}
		if test.view != nil {
			d.Update("hub", test.view, nil)
		}
		if test.err != nil {
			d.Update("hub", nil, test.err)
		}
		for _, path := range test.paths {
			if code := sendRequest(d, http.MethodGet, "http://localhost"+path).Code; code == http.StatusInternalServerError {
				t.Errorf("%s failed to render; see the log", path)
			}
		}
	}
	for _, location := range slices.Sorted(maps.Keys(unexecuted)) {
		t.Errorf("no test case executes the branch at %s", location)
	}
}
