package sitereport

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/text"
)

const sampleFingerprint = "34750f98bd59fcfc946da45aaabe933b"

var (
	sampleKey  = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, ed25519.SeedSize))
	sampleTime = time.Date(2027, 1, 8, 12, 0, 0, 0, time.UTC)
)

func formatDigest(digit string) string { return "sha256:" + strings.Repeat(digit, 64) }

func newSampleReport() *Report {
	const repository = "registry.site.example/shop"
	return &Report{
		Cluster: "site-1", Sequence: sampleTime.UnixMilli(), Time: sampleTime,
		Channel: &v1alpha1.ChannelStatus{
			Reference: repository + ":prod", Cluster: "site-1", AgentVersion: "v1.0.0", Digest: formatDigest("c"), ReadAt: sampleTime, RefusalCount: 1,
			Refusals: []v1alpha1.ChannelRefusal{{Name: "shop", Intent: formatDigest("d"), Reason: "Untrusted", Message: "no signer may deploy shop"}},
		},
		Releases: []Release{
			{Name: "db", Repository: repository, Digest: formatDigest("2"), Applied: formatDigest("1"), State: "Failed", Reason: "RenderFailed",
				Message: `template "db" <é>: ` + strings.Repeat("a long message, ", 10)},
			{Name: "old", Repository: repository, Digest: formatDigest("3"), Applied: formatDigest("3"), Remove: true, State: "Ready", Reason: "Removed"},
			{Name: "shop", Repository: repository, Digest: formatDigest("4"), Applied: formatDigest("4"), State: "Ready"},
		},
	}
}

func readSample(t testing.TB) string {
	data, err := os.ReadFile("testdata/v1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestParse_ReadsTheGoldenSampleAsPeopleSaveIt(t *testing.T) {
	sample := readSample(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	if err != nil {
		t.Fatal(err)
	}
	expected := &File{Report: *newSampleReport(), Fingerprint: sampleFingerprint}
	for name, variant := range map[string]string{
		"unchanged":        sample,
		"CRLF":             strings.ReplaceAll(sample, "\n", "\r\n"),
		"BOM":              "\ufeff" + sample,
		"UTF-16":           utf16,
		"trailing spaces":  strings.ReplaceAll(sample, "\n", "  \n"),
		"no final newline": strings.TrimSpace(sample),
		"comment":          "# Reviewed\n---\n" + sample,
	} {
		if actual, err := Parse([]byte(variant)); !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s: actual %+v, %v; expected %+v", name, actual, err, expected)
		}
	}
	if actual := fmt.Sprint(expected.ListHeldDigests()); actual != fmt.Sprint([]string{formatDigest("1"), formatDigest("4")}) {
		t.Errorf("the held digests are %s, expected those of db and shop", actual)
	}
}

func TestParse_RefusesOtherContent(t *testing.T) {
	sample := readSample(t)
	unsigned, _, _ := strings.Cut(sample, "signature:")
	for name, test := range map[string]struct {
		data     string
		expected error
	}{
		"changed state":  {strings.Replace(sample, "state: Failed", "state: Ready", 1), ErrModified},
		"added field":    {strings.Replace(sample, "report:\n", "report:\n  extra: 1\n", 1), ErrModified},
		"truncated":      {unsigned, ErrModified},
		"short key":      {strings.Replace(sample, "publicKey: ", "publicKey: AAAA #", 1), ErrModified},
		"duplicate key":  {strings.Replace(sample, "report:\n", "report:\n  cluster: other\n", 1), ErrInvalid},
		"empty":          {"", ErrInvalid},
		"another format": {"kind: Secret\n", ErrInvalid},
		"too large":      {sample + strings.Repeat(" ", MaxBytes), ErrInvalid},
	} {
		if _, err := Parse([]byte(test.data)); !errors.Is(err, test.expected) {
			t.Errorf("%s: actual error %v, expected %v", name, err, test.expected)
		}
	}
	if _, err := Parse([]byte(strings.Replace(sample, "report/v1", "report/v2", 1))); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer format gives %v, expected the advice to upgrade", err)
	}
}

func TestFile_AcceptOrdersBySequenceAndPinsTheKey(t *testing.T) {
	now := sampleTime.Add(time.Hour)
	stored := &v1alpha1.ImportedReport{Fingerprint: "aa", Sequence: 5}
	for name, test := range map[string]struct {
		stored      *v1alpha1.ImportedReport
		identity    Identity
		fingerprint string
		sequence    int64
		expected    error
	}{
		"first, with no identity":      {nil, Identity{}, "aa", 1, ErrUnknownKey},
		"first, with the name alone":   {nil, Identity{Cluster: "site-1"}, "aa", 1, ErrUnknownKey},
		"first":                        {nil, Identity{"site-1", "AA\r"}, "aa", 1, nil},
		"first, forged":                {nil, Identity{"site-1", "aa"}, "bb", 1, ErrWrongKey},
		"another site's key":           {stored, Identity{"site-2", "bb"}, "bb", 9, ErrWrongCluster},
		"newer":                        {stored, Identity{}, "aa", 6, nil},
		"older":                        {stored, Identity{}, "aa", 4, ErrStale},
		"older, with the identity":     {stored, Identity{"site-1", "aa"}, "aa", 4, ErrStale},
		"forged, with a huge sequence": {stored, Identity{}, "bb", 1 << 52, ErrWrongKey},
		"new key":                      {stored, Identity{"site-1", "bb"}, "bb", 1, nil},
	} {
		// The site's clock is a year ahead.
		file := &File{Cluster: "site-1", Sequence: test.sequence, Time: now.AddDate(1, 0, 0), Fingerprint: test.fingerprint}
		actual, err := file.Accept(test.stored, test.identity, now)
		if !errors.Is(err, test.expected) {
			t.Errorf("%s: actual error %v, expected %v", name, err, test.expected)
		}
		if err == nil && (actual.Sequence != test.sequence || actual.Fingerprint != test.fingerprint || !actual.Time.Time.Equal(now)) {
			t.Errorf("%s: actual %+v, expected the file's key and sequence at %s", name, actual, now)
		}
	}
}

func TestFile_AcceptShowsARefusalAndBoundsTheObject(t *testing.T) {
	file := &File{Report: *newSampleReport(), Fingerprint: "aa"}
	for index := range 10_000 {
		file.Releases = append(file.Releases, Release{Name: fmt.Sprintf("%063d", index), Digest: formatDigest("5"), State: "Failed", Message: strings.Repeat("<", 2000)})
	}
	imported, err := file.Accept(nil, Identity{"site-1", "aa"}, sampleTime)
	if err != nil {
		t.Fatal(err)
	}
	if shop := imported.ParseStates()["shop"]; shop.State != v1alpha1.ReportFailed || shop.Reason != "Untrusted" || shop.Applied != "444444444444" {
		t.Errorf("shop is %+v, expected the refusal and the applied digest", shop)
	}
	if encoded, err := json.Marshal(imported); err != nil || len(encoded) > 600<<10 {
		t.Errorf("the imported report has %d bytes, expected at most 600 KiB; error %v", len(encoded), err)
	}
}

func TestFile_AcceptSeparatesMembersOrphansAndUninstalledNames(t *testing.T) {
	file := &File{Report: *newSampleReport(), Fingerprint: "aa"}
	file.Releases = append(file.Releases,
		Release{Name: "member", Application: "shop", Digest: formatDigest("5"), State: "Ready"},
		Release{Name: "orphan", Application: "shop", OrphanIndex: formatDigest("6"), Digest: formatDigest("7"), State: "Ready"})
	file.Channel.Refusals = append(file.Channel.Refusals,
		v1alpha1.ChannelRefusal{Name: "old", Intent: formatDigest("e")}, v1alpha1.ChannelRefusal{Name: "new", Intent: formatDigest("f")})
	imported, err := file.Accept(nil, Identity{"site-1", "aa"}, sampleTime)
	if err != nil {
		t.Fatal(err)
	}
	states := imported.ParseStates()
	if states["member"] != nil || states["orphan"].Index != "666666666666" || states["shop"].Digest != "444444444444" {
		t.Errorf("actual %q, expected no member, the orphan's index, and the digest that shop runs", imported.Releases)
	}
	for _, name := range []string{"old", "new"} {
		if state := states[name]; state.State != v1alpha1.ReportFailed || state.Applied != "" || state.Repository != "" {
			t.Errorf("%s is %+v, expected a refusal with nothing installed", name, state)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(readSample(f))
	f.Add("1e3")
	f.Add(" yes: # no ")
	f.Fuzz(func(t *testing.T, input string) {
		if file, err := Parse([]byte(input)); err == nil && file.Fingerprint == sampleFingerprint && !reflect.DeepEqual(&file.Report, newSampleReport()) {
			t.Fatalf("the sample's signature verifies %+v", file.Report)
		}
		report := newSampleReport()
		report.Releases[0].Message = text.Truncate(input, maxMessageBytes)
		data, err := Encode(report, sampleKey)
		if err != nil {
			t.Fatal(err)
		}
		if file, err := Parse(data); err != nil || !reflect.DeepEqual(&file.Report, report) {
			t.Fatalf("the message %q does not survive a round trip: %v", input, err)
		}
	})
}
