package status

import (
	"testing"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/rollout"
)

func TestSuggestNextCommand_DoesNotResumeASupersededBackup(t *testing.T) {
	for isSuperseded, expected := range map[bool]string{false: "lading resume shop", true: ""} {
		bundle := &Bundle{Name: "shop", Reason: v1alpha1.BundleHalted, Stalled: true, HighestSequence: 2, Hold: rollout.Hold{IsSuperseded: isSuperseded}}
		if actual := suggestNextCommand(bundle, Connection{}); actual != expected {
			t.Errorf("with IsSuperseded %t the command is %q, expected %q", isSuperseded, actual, expected)
		}
	}
}
