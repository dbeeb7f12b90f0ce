package target

import (
	"testing"

	"lading.dev/lading/pkg/api/v1alpha1"
)

func FuzzDecodeTargets_MatchesTheSameAfterEncoding(f *testing.F) {
	for _, seed := range []string{
		``, `null`, `[{}]`, `[{"clusterSelector":{}}]`, `[{"clusterName":"edge","region":"north"}]`, `[{"clusterGroup":"stores"}]`,
		`[{"clusterSelector":{"matchExpressions":[{"key":"env","operator":"NotIn","values":["dev"]}]}}]`,
	} {
		f.Add([]byte(seed))
	}
	facts := &v1alpha1.Facts{Name: "edge", Labels: map[string]string{"env": "prod"}}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		targets, err := DecodeTargets(encoded)
		if err != nil {
			return
		}
		// The next intent inherits its targets in this way.
		inherited, err := DecodeTargets(EncodeTargets(targets))
		if expected := MatchesAny(targets, facts); err != nil || MatchesAny(inherited, facts) != expected {
			t.Fatalf("expected a match of %t after encoding %s, actual the opposite or %v", expected, encoded, err)
		}
	})
}
