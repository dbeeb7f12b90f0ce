package backup

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"lading.dev/lading/pkg/api/v1alpha1"
)

func readSample(t testing.TB) []byte {
	t.Helper()
	content, err := os.ReadFile("testdata/backup-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestFile_GoldenSampleIsRestoredWhole(t *testing.T) {
	sample := readSample(t)
	for _, content := range [][]byte{sample, append([]byte("\ufeff"), bytes.ReplaceAll(sample, []byte("\n"), []byte("\r\n"))...)} {
		file, err := parse(content)
		if err != nil {
			t.Fatal(err)
		}
		environment := &file.Environments[0]
		p, err := newPlan(environment, &Environment{}, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		expected := Result{Summary: Summary{Namespace: "production", Bundles: 1, Clusters: 2}, Written: len(environment.Objects)}
		if diff := cmp.Diff(expected, p.result); diff != "" {
			t.Errorf("the result differs:\n%s", diff)
		}
	}
}

func TestParse_RejectsInvalidFiles(t *testing.T) {
	sample := string(readSample(t))
	replace := func(old, replacement string) string { return strings.Replace(sample, old, replacement, 1) }
	for expected, content := range map[string]string{
		"it is empty":                " \n",
		"unexpected end":             sample[:len(sample)/2],
		`its format is ""`:           `{"kind": "List"}`,
		`"lading.dev/backup/v2"`:     replace("backup/v1", "backup/v2"),
		"invalid or repeated":        replace(`"namespace":"production"`, `"namespace":"Production"`),
		"object 0 is null":           replace(`"objects":[`, `"objects":[null,`),
		"not an object of this":      replace(`"kind":"Cluster"`, `"kind":"Release"`),
		"Cluster edge is repeated":   replace(`"name":"offline"`, `"name":"edge"`),
		"Cluster edge: json: cannot": replace(`"online":true`, `"online":"yes"`),
	} {
		if _, err := parse([]byte(content)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("parse returned %v, expected %q", err, expected)
		}
	}
}

func TestNewPlan_RefusesANewBundleWithARolledBackDigest(t *testing.T) {
	file, err := parse(readSample(t))
	if err != nil {
		t.Fatal(err)
	}
	saved := &file.Environments[0]
	var bundle v1alpha1.Bundle
	live := saved.list(kindBundle)[0].DeepCopy()
	if err := convert(live, &bundle); err != nil {
		t.Fatal(err)
	}
	live.Object["spec"].(map[string]any)["digest"] = bundle.Status.History[1].Digest
	if _, err := newPlan(saved, &Environment{Objects: []*object{live}}, time.Now()); err != nil {
		t.Errorf("a later deploy to the same Bundle returned %v, expected no error", err)
	}
	live.SetUID("new")
	if _, err := newPlan(saved, &Environment{Objects: []*object{live}}, time.Now()); err == nil || !strings.Contains(err.Error(), "rolled back") {
		t.Errorf("a new Bundle returned %v, expected a refusal", err)
	}
}

func TestListRolledBackDigests_UsesTheLatestRevisionOfEachDigest(t *testing.T) {
	// Each revision is a digest, with the prefix "<" for a rollback to it, or the suffix "!" if it was rolled back automatically.
	for history, expected := range map[string][]string{
		"b a": nil, "b! a": {"b"}, "<a b a": {"b"}, "b <a b a": nil, "<a <b c b a": {"b", "c"}, "b b! a": nil,
	} {
		var bundle v1alpha1.Bundle
		for item := range strings.FieldsSeq(history) {
			revision := v1alpha1.Revision{Artifact: v1alpha1.Artifact{Digest: strings.Trim(item, "<!")}}
			if strings.HasPrefix(item, "<") {
				revision.Cause = v1alpha1.CauseRollback
			}
			if strings.HasSuffix(item, "!") {
				revision.Outcome = v1alpha1.OutcomeRolledBack
			}
			bundle.Status.History = append(bundle.Status.History, revision)
		}
		if actual := listRolledBackDigests(&bundle); !slices.Equal(actual, expected) {
			t.Errorf("%q has the rolled back digests %v, expected %v", history, actual, expected)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(readSample(f))
	f.Fuzz(func(t *testing.T, content []byte) {
		file, err := parse(content)
		if err != nil {
			return
		}
		for _, environment := range file.Environments {
			for _, live := range []*Environment{{}, &environment} {
				if _, err := newPlan(&environment, live, time.Now()); err != nil {
					t.Errorf("a valid backup has no plan: %v", err)
				}
			}
		}
	})
}
