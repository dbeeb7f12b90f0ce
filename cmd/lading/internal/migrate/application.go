package migrate

import (
	"encoding/json"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/target"
	"lading.dev/lading/pkg/text"
)

const (
	// repoNameLabel on a Fleet Bundle holds the name of its GitRepo.
	repoNameLabel = "fleet.cattle.io/repo-name"
	// applicationSuffix distinguishes an application from a bundle that has the GitRepo's name.
	applicationSuffix = "-app"
	maxNamedClusters  = 5
)

// workspace is what the conversion of a GitRepo needs to know about the other objects.
type workspace struct {
	// usedNames holds the names of the Bundles, the GitRepos and the applications.
	usedNames     map[string]bool
	bundleNames   map[string]bool
	groupNames    map[string]bool
	bundlesByRepo map[string][]*unstructured.Unstructured
	clusters      []v1alpha1.Facts
}

// newWorkspace ignores a malformed Cluster or ClusterGroup, whose conversion reports it.
func newWorkspace(objects []unstructured.Unstructured) *workspace {
	w := &workspace{
		usedNames: map[string]bool{}, bundleNames: map[string]bool{}, groupNames: map[string]bool{},
		bundlesByRepo: map[string][]*unstructured.Unstructured{},
	}
	var clusters []v1alpha1.Cluster
	var groups []v1alpha1.ClusterGroup
	for i := range objects {
		object := &objects[i]
		switch object.GetKind() {
		case "GitRepo":
			w.usedNames[object.GetName()] = true
		case "Bundle":
			w.usedNames[object.GetName()] = true
			w.bundleNames[object.GetName()] = true
			repo := object.GetLabels()[repoNameLabel]
			w.bundlesByRepo[repo] = append(w.bundlesByRepo[repo], object)
		case "Cluster":
			clusters = append(clusters, v1alpha1.Cluster{Name: object.GetName(), Labels: object.GetLabels()})
		case "ClusterGroup":
			w.groupNames[object.GetName()] = true
			group := v1alpha1.ClusterGroup{Name: object.GetName(), Labels: object.GetLabels()}
			if decodeSpec(object, &group.Spec) == nil {
				groups = append(groups, group)
			}
		}
	}
	w.clusters = target.BuildAllFacts(clusters, groups)
	return w
}

// decodeSpec ignores the fields that spec lacks.
func decodeSpec(object *unstructured.Unstructured, spec any) error {
	fields, _ := object.Object["spec"].(map[string]any)
	return runtime.DefaultUnstructuredConverter.FromUnstructured(fields, spec)
}

// nameApplication returns the name of the GitRepo, with a suffix if a bundle has or may have that name. Fleet gives it
// to the bundle in the repository's root.
func (w *workspace) nameApplication(gitRepo string, paths []string) string {
	mayIncludeRoot := len(paths) == 0 || slices.ContainsFunc(paths, func(pattern string) bool { return path.Clean("/"+pattern) == "/" })
	if !w.bundleNames[gitRepo] && (len(w.bundlesByRepo[gitRepo]) > 0 || !mayIncludeRoot) {
		return gitRepo
	}
	suffix := applicationSuffix
	for attempt := 2; ; attempt++ {
		name := strings.TrimRight(gitRepo[:min(len(gitRepo), validation.DNS1123LabelMaxLength-len(suffix))], ".") + suffix
		if !w.usedNames[name] {
			w.usedNames[name] = true
			return name
		}
		suffix = fmt.Sprint(applicationSuffix, attempt)
	}
}

// checkOverrideTargets adds a note for each of gitRepo's bundles whose overrideTargets select a cluster that targets do
// not. In Fleet they replace the GitRepo's targets, but they only narrow an application's.
func (p *Plan) checkOverrideTargets(w *workspace, gitRepo *unstructured.Unstructured, targets []v1alpha1.Target) error {
	bundles := w.bundlesByRepo[gitRepo.GetName()]
	if len(bundles) == 0 {
		p.addNote(gitRepo, "targets", "the input has none of its Bundles, so check that no overrideTargets in a fleet.yaml reach beyond these targets")
	}
	for _, bundle := range bundles {
		// Fleet stores the overrideTargets here, or else the GitRepo's targets.
		var spec struct {
			TargetRestrictions []v1alpha1.Target `json:"targetRestrictions"`
		}
		if err := decodeSpec(bundle, &spec); err != nil {
			return fmt.Errorf("the Bundle %q: %w", bundle.GetName(), err)
		}
		for _, override := range spec.TargetRestrictions {
			reach := describeReach(override, targets, w.clusters)
			if reach == "" {
				continue
			}
			encoded, err := json.Marshal(override)
			if err != nil {
				return err
			}
			p.addNote(bundle, "overrideTargets", fmt.Sprintf("%s %s beyond the targets of the GitRepo %s, and a member cannot; "+
				"add that target to the application and narrow its other members, or push this bundle on its own", encoded, reach, gitRepo.GetName()))
		}
	}
	return nil
}

// describeReach says which of clusters override selects and targets do not. It returns "" if there is none.
func describeReach(override v1alpha1.Target, targets []v1alpha1.Target, clusters []v1alpha1.Facts) string {
	if slices.ContainsFunc(targets, func(t v1alpha1.Target) bool { return reflect.DeepEqual(t, override) }) {
		return ""
	}
	if len(clusters) == 0 {
		return "may reach"
	}
	var names []string
	for i := range clusters {
		if target.MatchesAny([]v1alpha1.Target{override}, &clusters[i]) && !target.MatchesAny(targets, &clusters[i]) {
			names = append(names, clusters[i].Name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return "reaches " + text.JoinTruncated(names, maxNamedClusters)
}
