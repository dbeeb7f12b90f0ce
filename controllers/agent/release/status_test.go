package release

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lading.dev/lading/artifacts/source"
	"lading.dev/lading/artifacts/trust"
	"lading.dev/lading/controllers/agent/internal/drift"
	"lading.dev/lading/controllers/agent/internal/helm"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/bundle/spec"
)

var oneProblem = []v1alpha1.ObjectProblem{{Object: "Deployment shop/web", Message: "0 of 1 replicas are ready"}}

// newDeployedInput returns the input of a Release whose current generation is deployed, verified and healthy.
func newDeployedInput() statusInput {
	return statusInput{
		release: &v1alpha1.Release{Generation: 2},
		status: v1alpha1.ReleaseStatus{
			ObservedGeneration: 2,
			Helm:               &v1alpha1.HelmRelease{Namespace: "shop", Name: "web", Revision: 1, Generation: 2},
		},
		attempt:     attempt{generation: 2, hasResult: true, readyReason: v1alpha1.ReasonDeployed},
		trust:       trustState{isChecked: true},
		isMonitored: true,
		health:      drift.Report{ObjectCount: 3},
	}
}

// formatConditions returns conditions in the form "Ready=True/Deployed Drifted=False/InSync".
func formatConditions(conditions []metav1.Condition) string {
	var parts []string
	for _, condition := range conditions {
		parts = append(parts, fmt.Sprintf("%s=%s/%s", condition.Type, condition.Status, condition.Reason))
	}
	return strings.Join(parts, " ")
}

func (input *statusInput) failAttempt(err error) {
	input.attempt = input.attempt.withResult("", err, testTime)
}

func (input *statusInput) setUninstalled(readyReason string) {
	input.attempt.readyReason = readyReason
	input.status.Helm = nil
	input.isMonitored = false
}

var (
	readyStates    = []string{spec.StateReady}
	notReadyStates = []string{spec.StateNotReady}
	failedStates   = []string{spec.StateErrApplied}
	waitingStates  = []string{spec.StateWaitApplied, spec.StatePending, spec.StateOutOfSync}
)

const inSyncAndTrusted = " Drifted=False/InSync Verified=True/Trusted"

// statusTests each modify newDeployedInput.
var statusTests = map[string]struct {
	modify             func(*statusInput)
	expectedConditions string
	expectedStates     []string
	expectedAbsent     bool
}{
	"healthy": {
		modify:             func(*statusInput) {},
		expectedConditions: "Ready=True/Deployed" + inSyncAndTrusted,
		expectedStates:     readyStates,
	},
	"progressing object": {
		modify:             func(input *statusInput) { input.health.Progressing = oneProblem },
		expectedConditions: "Ready=False/Progressing Reconciling=True/Progressing" + inSyncAndTrusted,
		expectedStates:     notReadyStates,
	},
	"failed and progressing objects": {
		modify:             func(input *statusInput) { input.health = drift.Report{Failed: oneProblem, Progressing: oneProblem} },
		expectedConditions: "Ready=False/Unhealthy Stalled=True/Unhealthy" + inSyncAndTrusted,
		expectedStates:     notReadyStates,
	},
	"missing object": {
		modify:             func(input *statusInput) { input.health = drift.Report{Missing: oneProblem, Drifted: oneProblem} },
		expectedConditions: "Ready=False/ObjectsMissing Reconciling=True/ObjectsMissing Drifted=True/Modified Verified=True/Trusted",
		expectedStates:     []string{spec.StateNotReady, spec.StateModified},
	},
	"failed repair": {
		modify: func(input *statusInput) {
			input.health = drift.Report{Drifted: oneProblem, RepairError: errors.New("denied")}
		},
		expectedConditions: "Ready=True/Deployed Drifted=True/RepairFailed Verified=True/Trusted",
		expectedStates:     []string{spec.StateReady, spec.StateModified},
	},
	"failed health check": {
		modify:             func(input *statusInput) { input.healthCheckErr = helm.ErrPanic },
		expectedConditions: "Ready=False/InternalError Stalled=True/InternalError Verified=True/Trusted",
		expectedStates:     failedStates,
	},
	"new generation being pulled": {
		modify: func(input *statusInput) {
			input.release.Generation++
			input.attempt = attempt{isPending: true}
		},
		expectedConditions: "Ready=False/Deploying Reconciling=True/Deploying" + inSyncAndTrusted,
		expectedStates:     waitingStates,
	},
	"new generation unavailable": {
		modify: func(input *statusInput) {
			input.release.Generation++
			input.failAttempt(source.ErrUnavailable)
		},
		expectedConditions: "Ready=False/ContentUnavailable Reconciling=True/ContentUnavailable" + inSyncAndTrusted,
		expectedStates:     waitingStates,
	},
	"deployed artifact unavailable": {
		modify: func(input *statusInput) {
			input.failAttempt(source.ErrUnavailable)
			input.trust.failure = input.attempt.failure
		},
		expectedConditions: "Ready=True/Deployed Drifted=False/InSync Verified=Unknown/ContentUnavailable",
		expectedStates:     readyStates,
	},
	"deployed artifact unavailable for new values": {
		modify: func(input *statusInput) {
			input.attempt.valuesChanged = true
			input.failAttempt(source.ErrUnavailable)
		},
		expectedConditions: "Ready=False/ContentUnavailable Reconciling=True/ContentUnavailable" + inSyncAndTrusted,
		expectedStates:     waitingStates,
	},
	"deployed artifact revoked": {
		modify:             func(input *statusInput) { input.trust.failure = classifyError(trust.ErrRevoked) },
		expectedConditions: "Ready=False/Revoked Stalled=True/Revoked Drifted=False/InSync Verified=False/Revoked",
		expectedStates:     failedStates,
	},
	"deployed artifact not yet verified": {
		modify:             func(input *statusInput) { input.trust = trustState{} },
		expectedConditions: "Ready=True/Deployed Drifted=False/InSync",
		expectedStates:     readyStates,
	},
	"progress after a wait": {
		modify: func(input *statusInput) {
			input.failAttempt(errDependencyNotMet)
			input.progress = "Waiting for a hook"
		},
		expectedConditions: "Ready=False/Deploying Reconciling=True/Deploying" + inSyncAndTrusted,
		expectedStates:     waitingStates,
	},
	"progress after a failure": {
		modify: func(input *statusInput) {
			input.failAttempt(helm.ErrHook)
			input.progress = "Waiting for a hook"
		},
		expectedConditions: "Ready=False/HookFailed Stalled=True/HookFailed" + inSyncAndTrusted,
		expectedStates:     failedStates,
	},
	"modified externally": {
		modify: func(input *statusInput) {
			input.failAttempt(errModifiedExternally)
			input.isMonitored = false
		},
		expectedConditions: "Ready=False/ChangedOutside Stalled=True/ChangedOutside Drifted=True/ChangedOutside Verified=True/Trusted",
		expectedStates:     failedStates,
	},
	"removed": {
		modify: func(input *statusInput) {
			input.release.Spec.Remove = true
			input.setUninstalled(v1alpha1.ReasonRemoved)
		},
		expectedConditions: "Ready=True/Removed",
		expectedStates:     readyStates,
		expectedAbsent:     true,
	},
	"doNotDeploy": {
		modify:             func(input *statusInput) { input.setUninstalled(v1alpha1.ReasonNotDeployed) },
		expectedConditions: "Ready=True/NotDeployed",
		expectedStates:     readyStates,
		expectedAbsent:     true,
	},
}

func TestComputeStatus_SetsConditions(t *testing.T) {
	for name, test := range statusTests {
		input := newDeployedInput()
		test.modify(&input)
		ready, isKnown := computeReadyCondition(input)
		status := computeStatus(input, ready, testTime)
		if actual := formatConditions(status.Conditions); actual != test.expectedConditions || !isKnown {
			t.Errorf("%s: the conditions are %q with isKnown %t, expected %q", name, actual, isKnown, test.expectedConditions)
		}
		if status.ObservedGeneration != input.release.Generation {
			t.Errorf("%s: observedGeneration is %d, expected %d", name, status.ObservedGeneration, input.release.Generation)
		}
	}
}

func TestComputePeer_SetsDependencyStates(t *testing.T) {
	for name, test := range statusTests {
		input := newDeployedInput()
		test.modify(&input)
		ready, _ := computeReadyCondition(input)
		expected := peer{isResolved: true, states: test.expectedStates, isAbsent: test.expectedAbsent}
		if actual := computePeer(input, ready, peer{}); !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s: computePeer = %+v, expected %+v", name, actual, expected)
		}
	}
}

func TestComputeReadyCondition_IsUnknownAfterRestart(t *testing.T) {
	input := newDeployedInput()
	input.attempt = attempt{generation: 2, isPending: true}
	input.isMonitored = false
	input.healthCheckErr = errors.New("connection refused")
	if ready, isKnown := computeReadyCondition(input); isKnown {
		t.Errorf("computeReadyCondition = %+v, expected the stored status to stay", ready)
	}
}

func TestComputeStatus_UpdatesPreviousConditionsWithoutModifyingInput(t *testing.T) {
	input := newDeployedInput()
	input.status = computeStatus(input, readyCondition{isStalled: true, reason: v1alpha1.ReasonHookFailed}, testTime)
	input.trust = trustState{}
	previous := *input.status.DeepCopy()

	later := testTime.Add(time.Minute)
	status := computeStatus(input, readyCondition{isReady: true, reason: v1alpha1.ReasonDeployed}, later)
	if actual, expected := formatConditions(status.Conditions), "Ready=True/Deployed"+inSyncAndTrusted; actual != expected {
		t.Fatalf("the conditions are %q, expected %q", actual, expected)
	}
	for conditionType, expected := range map[string]time.Time{v1alpha1.ConditionReady: later, v1alpha1.ConditionDrifted: testTime} {
		if actual := meta.FindStatusCondition(status.Conditions, conditionType).LastTransitionTime; !actual.Time.Equal(expected) {
			t.Errorf("the transition time of %s is %s, expected %s", conditionType, actual, expected)
		}
	}
	if !reflect.DeepEqual(input.status, previous) {
		t.Errorf("computeStatus modified its input to %+v", input.status)
	}
}

func TestComputeStatus_BoundsSize(t *testing.T) {
	longMessage := strings.Repeat("x", 10*maxConditionMessageBytes)
	input := newDeployedInput()
	input.health.Failed = slices.Repeat([]v1alpha1.ObjectProblem{{Message: longMessage}}, v1alpha1.MaxObjectProblems+1)
	status := computeStatus(input, readyCondition{message: longMessage}, testTime)
	if actual := len(status.Unhealthy); actual != v1alpha1.MaxObjectProblems {
		t.Errorf("the status lists %d objects, expected %d", actual, v1alpha1.MaxObjectProblems)
	}
	if actual := len(status.Unhealthy[0].Message); actual > maxObjectMessageBytes {
		t.Errorf("an object's message has %d bytes, expected at most %d", actual, maxObjectMessageBytes)
	}
	if actual := len(status.Conditions[0].Message); actual > maxConditionMessageBytes {
		t.Errorf("a condition's message has %d bytes, expected at most %d", actual, maxConditionMessageBytes)
	}
}
