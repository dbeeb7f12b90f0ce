package format_test

import (
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"lading.dev/lading/artifacts/format"
)

var sampleChannelEntries = []format.ChannelEntry{
	{Name: "db", Sequence: 1799409600000, Intent: digest.FromString("db"), Size: 900},
	{Name: "web", Sequence: 1799409600002, Intent: digest.FromString("web 2"), Size: 901},
	{Name: "web", Sequence: 1799409600001, Intent: digest.FromString("web 1"), Size: 902},
}

func readChannelSample(t testing.TB) string {
	data, err := os.ReadFile("testdata/channel-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestPackChannel_MatchesTheGoldenSampleInAnyOrder(t *testing.T) {
	sample := readChannelSample(t)
	entries := slices.Concat(sampleChannelEntries, sampleChannelEntries)
	slices.Reverse(entries)
	packed, err := format.PackChannel("prod", entries)
	if err != nil || string(packed.Bytes(packed.Manifest.Digest)) != sample {
		t.Errorf("actual %+v, expected %s; error %v", packed, sample, err)
	}
	expected := &format.Channel{Environment: "prod", Entries: sampleChannelEntries}
	if actual, err := format.ParseChannel("prod", []byte(sample)); !reflect.DeepEqual(actual, expected) {
		t.Errorf("actual %+v, expected %+v; error %v", actual, expected, err)
	}
}

func TestParseChannel_OmitsOnlyAMalformedEntry(t *testing.T) {
	for original, replacement := range map[string]string{
		`"db"`:            `"` + strings.Repeat("d", 64) + `"`,
		`"1799409600000"`: `"99999999999999999999"`,
		`900`:             `"large"`,
		`"sha256:`:        `"md5:`,
	} {
		channel, err := format.ParseChannel("prod", []byte(strings.Replace(readChannelSample(t), original, replacement, 1)))
		if err != nil || channel.MalformedCount != 1 || !slices.Equal(channel.Entries, sampleChannelEntries[1:]) {
			t.Errorf("with %s: actual %+v, expected the two other entries; error %v", replacement, channel, err)
		}
	}
}

func TestParseChannel_RefusesAnotherIndex(t *testing.T) {
	sample := readChannelSample(t)
	for name, test := range map[string]struct {
		tag, data string
		expected  error
	}{
		"another channel":  {"dev", sample, format.ErrInvalid},
		"an image":         {"prod", `{"manifests":[]}`, format.ErrInvalid},
		"a reserved name":  {"lading-gc", strings.Replace(sample, `"prod"`, `"lading-gc"`, 1), format.ErrInvalid},
		"a newer format":   {"prod", strings.Replace(sample, "channel.v1", "channel.v2", 1), format.ErrUnsupported},
		"too many entries": {"prod", strings.Replace(sample, "[", "["+strings.Repeat("{},", format.MaxChannelEntries), 1), format.ErrInvalid},
	} {
		if _, err := format.ParseChannel(test.tag, []byte(test.data)); !errors.Is(err, test.expected) {
			t.Errorf("%s: actual error %v, expected %v", name, err, test.expected)
		}
	}
}

func TestPackChannel_FitsTheMostEntriesInOneManifest(t *testing.T) {
	entries := make([]format.ChannelEntry, format.MaxChannelEntries)
	for i := range entries {
		entries[i] = format.ChannelEntry{Name: strings.Repeat("n", 63), Sequence: int64(format.MaxIntentSequence - i), Intent: digest.FromString("intent"), Size: 200_000}
	}
	if packed, err := format.PackChannel("prod", entries); err != nil || packed.Manifest.Size > format.MaxManifestBytes {
		t.Errorf("expected a manifest of at most %d bytes; error %v", format.MaxManifestBytes, err)
	}
}

func FuzzParseChannel(f *testing.F) {
	f.Add([]byte(readChannelSample(f)))
	f.Fuzz(func(t *testing.T, data []byte) {
		channel, err := format.ParseChannel("prod", data)
		if err != nil {
			return
		}
		packed, err := format.PackChannel("prod", channel.Entries)
		if err != nil {
			t.Fatalf("the parsed entries %+v cannot be packed: %v", channel.Entries, err)
		}
		reparsed, err := format.ParseChannel("prod", packed.Bytes(packed.Manifest.Digest))
		if err != nil || !slices.Equal(reparsed.Entries, channel.Entries) {
			t.Fatalf("actual %+v, expected %+v; error %v", reparsed, channel, err)
		}
	})
}
