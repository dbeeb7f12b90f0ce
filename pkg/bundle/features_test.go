package bundle_test

import (
	"strings"
	"testing"

	"lading.dev/lading/pkg/bundle"
	"lading.dev/lading/pkg/bundle/spec"
	"lading.dev/lading/test/testenv"
)

func TestRead_RequiresTheFeaturesOfItsOptions(t *testing.T) {
	for options, expected := range map[string]string{
		"helm: {atomic: true}":        "",
		"helm: {test: true}":          spec.FeatureHealthGates,
		"progressDeadlineSeconds: -1": spec.FeatureHealthGates,
		"healthChecks: [{apiVersion: v1, kind: ConfigMap, current: 'true'}]": spec.FeatureHealthGates,
		"targetCustomizations: [{clusterName: a, prePullImages: true}]":      spec.FeaturePrePull,
	} {
		requires := readDir(t, testenv.WriteTree(t, newManifestBundle(options)), bundle.Options{})[0].Config.Requires
		if actual := strings.Join(requires, " "); actual != expected || len(spec.FilterUnknownFeatures(requires)) > 0 {
			t.Errorf("%s requires %q, expected %q", options, actual, expected)
		}
	}
}
