package intent

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"lading.dev/lading/artifacts/trust"
)

//go:embed testdata/watermarks-v1.json
var goldenWatermarks []byte

func decodeValue(value []byte) (watermarks, error) {
	return decodeWatermarks(&corev1.ConfigMap{Data: map[string]string{"web": string(value)}}, "web")
}

func TestWatermarks_GoldenSampleOpensInTheSameShard(t *testing.T) {
	stored, err := decodeValue(goldenWatermarks)
	if err != nil {
		t.Fatal(err)
	}
	if actual, err := json.Marshal(stored); err != nil || !bytes.Equal(actual, bytes.TrimSpace(goldenWatermarks)) {
		t.Errorf("expected %s, actual %s and %v", goldenWatermarks, actual, err)
	}
	// An agent that reads another shard would lose the name's sequence.
	if actual := getShard("web"); actual != 11 {
		t.Errorf("expected the shard 11, actual %d", actual)
	}
}

func FuzzDecodeWatermarks_StoresTheNextRevision(f *testing.F) {
	f.Add(goldenWatermarks)
	f.Add([]byte(`[null,{"sequence":-1}]`))
	f.Fuzz(func(t *testing.T, value []byte) {
		stored, err := decodeValue(value)
		if err != nil {
			if !errors.Is(err, errUnreadable) {
				t.Fatalf("expected errUnreadable, actual %v", err)
			}
			return
		}
		signer := trust.Credential{Key: "01"}
		updated := stored.withRevision("production", []trust.Credential{signer}, &Revision{Intent: "next", Sequence: 5})
		actual := updated.findHighest("production", func(c trust.Credential) bool { return c == signer })
		if actual.Intent != "next" || len(updated) > maxWatermarks {
			t.Fatalf("expected the intent next among at most %d watermarks, actual %+v", maxWatermarks, updated)
		}
	})
}
