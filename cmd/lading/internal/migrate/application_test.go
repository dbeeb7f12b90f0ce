package migrate

import (
	"fmt"
	"strings"
	"testing"
)

func TestConvert_NamesApplicationAndOverrideTargetsBeyondIt(t *testing.T) {
	newObject := func(kind, metadata, spec string) string {
		return fmt.Sprintf("---\n{apiVersion: fleet.cattle.io/v1alpha1, kind: %s, metadata: %s, spec: %s}\n", kind, metadata, spec)
	}
	newBundle := func(name, restrictions string) string {
		return newObject("Bundle", "{name: "+name+", labels: {fleet.cattle.io/repo-name: shop}}", "{targetRestrictions: ["+restrictions+"]}")
	}
	gitRepo := newObject("GitRepo", "{name: shop}", "{targets: [{name: prod, clusterGroup: prod}]}")
	clusters := newObject("Cluster", "{name: oslo, labels: {env: prod}}", "{}") + newObject("Cluster", "{name: lab}", "{}") +
		newObject("ClusterGroup", "{name: prod}", "{selector: {matchLabels: {env: prod}}}")
	for name, test := range map[string]struct{ input, application, note string }{
		"no Bundles":         {"", "shop-app", "the input has none of its Bundles"},
		"the same targets":   {newBundle("shop-web", "{name: prod, clusterGroup: prod}"), "shop", ""},
		"narrower":           {clusters + newBundle("shop-web", "{clusterName: oslo}"), "shop", ""},
		"wider":              {clusters + newBundle("shop-web", "{clusterSelector: {}}"), "shop", `Bundle shop-web, overrideTargets: {"clusterSelector":{}} reaches lab beyond`},
		"unknown clusters":   {newBundle("shop-web", "{clusterName: oslo}"), "shop", "may reach beyond the targets of the GitRepo shop"},
		"a root bundle":      {newBundle("shop", ""), "shop-app", ""},
		"the suffix is used": {newBundle("shop", "") + newBundle("shop-app", ""), "shop-app2", ""},
	} {
		stream, err := convertToYAML([]byte(gitRepo + test.input))
		commands, notes, _ := strings.Cut(string(stream), "Not converted:")
		if err != nil || !strings.Contains(commands, "--application "+test.application+" --prune") {
			t.Errorf("%s: expected the application %s, actual %v:\n%s", name, test.application, err, commands)
		}
		if !strings.Contains(notes, test.note) || test.note == "" && notes != "" {
			t.Errorf("%s: the notes are %q, expected %q", name, notes, test.note)
		}
	}
}

func TestConvert_NotesAMissingDefaultGroup(t *testing.T) {
	const gitRepo = "{apiVersion: fleet.cattle.io/v1alpha1, kind: GitRepo, metadata: {name: shop}, spec: {}}\n"
	const group = "---\n{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterGroup, metadata: {name: default}, spec: {selector: {}}}\n"
	for input, expectsNote := range map[string]bool{gitRepo: true, gitRepo + group: false} {
		stream, err := convertToYAML([]byte(input))
		if err != nil || strings.Contains(string(stream), "ClusterGroup default, which the input lacks") != expectsNote {
			t.Errorf("converting %q returned %v, expected a note of the missing group: %t\n%s", input, err, expectsNote, stream)
		}
	}
}
