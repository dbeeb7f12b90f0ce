package helm

import (
	"encoding/json"
	"reflect"
	"testing"

	"helm.sh/helm/v4/pkg/release/common"

	"lading.dev/lading/controllers/agent/internal/cluster"
	"lading.dev/lading/controllers/agent/internal/helm/storage"
	"lading.dev/lading/pkg/bundle/spec"
)

func TestBuildInventory_MergesOldAndNewRecords(t *testing.T) {
	// The first revision is in the format of commit 624820f, which has no entries.
	old := newTestRecord(common.StatusDeployed, storage.Metadata{Bundle: "web", Digest: "1", InputsHash: "old"})
	old.Manifest = "apiVersion: v1\nkind: Secret\nmetadata: {name: old}\n---\napiVersion: v1\nkind: Secret\nmetadata: {generateName: unknown-}\n"
	crashed := newTestRecord(common.StatusPendingUpgrade, storage.Metadata{})
	crashed.Authenticated = true
	const stored = `{"bundle": "web", "digest": "1", "inputs": "new",
		"objects": [{"kind": "Secret", "namespace": "shop", "name": "new-x", "generateName": "new-", "new": true}],
		"stale": [{"kind": "Secret", "namespace": "shop", "name": "stray", "uid": "7", "unlabeled": true}]}`
	if err := json.Unmarshal([]byte(stored), &crashed.Metadata); err != nil {
		t.Fatal(err)
	}
	result := buildInventory(storage.History{old, crashed}, crashed.Metadata, &cluster.DiscoveryCache{}, newParser())
	expected := []inventoryEntry{
		{ObjectRef: newTestRef(kindSecret, "old"), isInstalled: true, isGuarded: true},
		{ObjectRef: newTestRef(kindSecret, "stray"), UID: "7", IsUnlabeled: true},
		{ObjectRef: newTestRef(kindSecret, "new-x"), GenerateName: "new-", IsNew: true},
	}
	if actual := result.listEntries(); !reflect.DeepEqual(actual, expected) {
		t.Errorf("the inventory is %+v, expected %+v", actual, expected)
	}
}

func TestIsFactsChange_NeedsTheSameRevision(t *testing.T) {
	previous := storage.Metadata{Digest: "1", InputsHash: "a", Fingerprint: "a"}
	for name, test := range map[string]struct {
		desired  storage.Metadata
		expected bool
	}{
		"no change":  {desired: previous},
		"facts":      {desired: storage.Metadata{Digest: "1", InputsHash: "b", Fingerprint: "b"}, expected: true},
		"valuesFrom": {desired: storage.Metadata{Digest: "1", InputsHash: "b", Fingerprint: "a"}},
		"new digest": {desired: storage.Metadata{Digest: "2", InputsHash: "b", Fingerprint: "b"}},
		"redeploy":   {desired: storage.Metadata{Digest: "1", InputsHash: "b", Fingerprint: "b", Redeploy: 1}},
		"opt-out":    {desired: storage.Metadata{Digest: "1", InputsHash: "b", Fingerprint: "b", Options: spec.Options{PruneOnFactsChange: new(true)}}},
	} {
		if actual := isFactsChange(previous, test.desired); actual != test.expected {
			t.Errorf("%s: isFactsChange = %t, expected %t", name, actual, test.expected)
		}
	}
}

func TestGetRemovalOptions_IgnoresFailedRevisions(t *testing.T) {
	keep := spec.Options{KeepResources: new(true)}
	deleteClaims := spec.Options{DeleteVolumeClaims: new(true)}
	failed := newTestRecord(common.StatusFailed, storage.Metadata{Bundle: "web", Options: deleteClaims})
	byFleet := newTestRecord(common.StatusDeployed, storage.Metadata{})
	byFleet.Chart.Metadata.Annotations = map[string]string{fleetKeepAnnotation: "true"}
	for name, test := range map[string]struct {
		history  storage.History
		expected spec.Options
	}{
		"failed upgrade":  {storage.History{newTestRecord(common.StatusDeployed, storage.Metadata{Bundle: "web", Options: keep}), failed}, keep},
		"resumed removal": {storage.History{newTestRecord(common.StatusUninstalling, storage.Metadata{Bundle: "web", Options: keep}), failed}, keep},
		"failed adoption": {storage.History{byFleet, failed}, keep},
		"failed install":  {storage.History{failed}, deleteClaims},
	} {
		if actual := getRemovalOptions(test.history, false); !reflect.DeepEqual(actual, test.expected) {
			t.Errorf("%s: the options are %+v, expected %+v", name, actual, test.expected)
		}
	}
}
