package migrate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"lading.dev/lading/pkg/api/v1alpha1"
)

// defaultGroup is the ClusterGroup that a GitRepo with no targets selects.
const defaultGroup = "default"

// Pipeline is what a CI job runs instead of one GitRepo.
type Pipeline struct {
	GitRepo string `json:"gitRepo"`
	// Application is the name of the application that has the GitRepo's bundles.
	Application string `json:"application"`
	// URL and Revision identify the commit to check out. Credentials are removed from the URL.
	URL      string `json:"url"`
	Revision string `json:"revision"`
	// Push runs in the root of the checkout. It gives each bundle, and so each Helm release, the same name as Fleet.
	Push []string `json:"push"`
	// Deploy also takes the reference that Push prints.
	Deploy []string `json:"deploy"`
}

// gitRepoSpec is the part of Fleet's GitRepo that has an equivalent.
type gitRepoSpec struct {
	Repo     string   `json:"repo"`
	Branch   string   `json:"branch"`
	Revision string   `json:"revision"`
	Paths    []string `json:"paths"`
	Bundles  []struct {
		Base    string `json:"base"`
		Options string `json:"options"`
	} `json:"bundles"`
	Targets []struct {
		Name            string `json:"name"`
		v1alpha1.Target `json:",inline"`
	} `json:"targets"`
	Paused          bool   `json:"paused"`
	TargetNamespace string `json:"targetNamespace"`
	ServiceAccount  string `json:"serviceAccount"`
	KeepResources   bool   `json:"keepResources"`
	DeleteNamespace bool   `json:"deleteNamespace"`
	CorrectDrift    struct {
		Enabled         bool `json:"enabled"`
		Force           bool `json:"force"`
		KeepFailHistory bool `json:"keepFailHistory"`
	} `json:"correctDrift"`
}

func (p *Plan) addPipeline(w *workspace, object *unstructured.Unstructured, options Options) error {
	var spec gitRepoSpec
	if err := p.readSpec(object, &spec); err != nil {
		return err
	}
	if len(spec.Bundles) > 0 {
		spec.Paths = nil
	}
	for _, entry := range spec.Bundles {
		spec.Paths = append(spec.Paths, strings.TrimSuffix(entry.Base+":"+entry.Options, ":"))
		if entry.Options == "" {
			p.addNote(object, "bundles", fmt.Sprintf("Fleet created one bundle from %s; push also creates one from each directory below it that has a fleet.yaml", entry.Base))
		}
	}
	if spec.ServiceAccount != "" {
		p.addNote(object, "serviceAccount", fmt.Sprintf("create the ServiceAccount %s, with the same permissions, in the namespace of each Lading agent", spec.ServiceAccount))
	}
	if spec.CorrectDrift.Force {
		p.addNote(object, "correctDrift.force", "set it in each bundle's fleet.yaml")
	}
	if len(object.GetLabels()) > 0 {
		p.addNote(object, "labels", "Fleet copies them to each Bundle; if a dependsOn selector reads one, add it to labels in that bundle's fleet.yaml")
	}
	if len(spec.Targets) == 0 && !w.groupNames[defaultGroup] {
		p.addNote(object, "targets", "it has none, so it selects the ClusterGroup default, which the input lacks; create that group on the hub, or replace --target")
	}
	if err := p.checkOverrideTargets(w, object, spec.listTargets()); err != nil {
		return err
	}
	deploy, err := spec.buildDeployCommand(options.HubNamespace)
	if err != nil {
		return err
	}
	repoURL := spec.Repo
	if parsed, err := url.Parse(repoURL); err == nil && strings.HasPrefix(parsed.Scheme, "http") {
		parsed.User = nil
		repoURL = parsed.String()
	}
	application := w.nameApplication(object.GetName(), spec.Paths)
	p.Pipelines = append(p.Pipelines, Pipeline{
		GitRepo: object.GetName(), Application: application, URL: repoURL, Revision: cmp.Or(spec.Branch, spec.Revision, "master"),
		Push: spec.buildPushCommand(object.GetName(), application, options.Repository), Deploy: deploy,
	})
	return nil
}

// buildPushCommand prunes, because Fleet removes a bundle that is deleted from Git.
func (s *gitRepoSpec) buildPushCommand(name, application, repository string) []string {
	command := []string{"lading", "push", ".", strings.TrimSuffix(repository, "/") + "/" + name, "--key", "cosign.key", "--name", name}
	command = append(command, "--application", application, "--prune")
	for _, path := range s.Paths {
		command = append(command, "--path", cmp.Or(strings.TrimLeft(path, "/"), "."))
	}
	appendIf := func(condition bool, args ...string) {
		if condition {
			command = append(command, args...)
		}
	}
	appendIf(s.TargetNamespace != "", "--target-namespace", s.TargetNamespace)
	appendIf(s.ServiceAccount != "", "--service-account", s.ServiceAccount)
	appendIf(s.KeepResources, "--keep-resources")
	appendIf(s.DeleteNamespace, "--delete-namespace")
	appendIf(s.CorrectDrift.Enabled, "--correct-drift")
	return command
}

// listTargets returns the GitRepo's targets, or Fleet's default.
func (s *gitRepoSpec) listTargets() []v1alpha1.Target {
	var targets []v1alpha1.Target
	for _, target := range s.Targets {
		targets = append(targets, target.Target)
	}
	if len(targets) == 0 {
		return []v1alpha1.Target{{ClusterGroup: defaultGroup}}
	}
	return targets
}

func (s *gitRepoSpec) buildDeployCommand(namespace string) ([]string, error) {
	command := []string{"lading", "deploy", "-n", namespace}
	for _, target := range s.listTargets() {
		encoded, err := json.Marshal(target)
		if err != nil {
			return nil, err
		}
		command = append(command, "--target", string(encoded))
	}
	if s.Paused {
		command = append(command, "--paused")
	}
	return command, nil
}
