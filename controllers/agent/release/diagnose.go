package release

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lading.dev/lading/controllers/agent/internal/cluster"
	"lading.dev/lading/controllers/agent/internal/diagnosis"
	"lading.dev/lading/controllers/agent/internal/drift"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/redact"
)

const (
	// maxDiagnosedObjects limits the objects that one poll reads in search of a cause.
	maxDiagnosedObjects = 10
	// diagnosisRate and diagnosisBurst limit the polls per second of all releases that have not failed.
	diagnosisRate  = 10
	diagnosisBurst = 20
)

var errDiagnosisSkipped = redact.New("the agent has reached its rate of diagnoses")

// healthDiagnosis is the diagnosis of the monitored revision, for as long as that is not healthy.
type healthDiagnosis struct {
	tracker diagnosis.Tracker
	// crashLooping is the object whose container was crashing at the last poll, or the zero value.
	crashLooping cluster.ResourceRef
	// explanation is the object with its diagnosis, redacted if the release is confidential, or nil.
	explanation error
}

// diagnoseHealth updates state.diagnosis and the progress deadline from state.health. For a healthy release it sends no request.
func (o *observer) diagnoseHealth(ctx context.Context, state *releaseState) {
	now := time.Now()
	current := &state.diagnosis
	health := &state.health
	if len(listUnhealthy(*health)) > 0 || current.crashLooping != (cluster.ResourceRef{}) {
		hasFailed := len(health.Failed) > 0 || state.isPastDeadline(now)
		current.tracker.Poll(now, hasFailed, func(isOverdue bool) (*diagnosis.Diagnosis, error) {
			if !hasFailed && !o.diagnosisLimiter.AllowN(now, 1) {
				return nil, errDiagnosisSkipped
			}
			return o.findCause(ctx, state, isOverdue)
		})
	}
	if ref := current.crashLooping; ref != (cluster.ResourceRef{}) {
		// Without a readiness probe, a pod is ready for a moment after each restart.
		if !slices.Contains(health.UnhealthyRefs, ref) {
			health.Progressing = append(health.Progressing, v1alpha1.ObjectProblem{Object: ref.String(), Message: "a container keeps restarting"})
		}
		if state.status.ProgressingSince == nil && now.Sub(state.deployedAt) < state.monitor.Metadata.Options.GetProgressDeadline() {
			state.status.ProgressingSince = new(metav1.NewTime(now))
		}
	}
	if len(listUnhealthy(*health)) == 0 {
		state.diagnosis = healthDiagnosis{}
		state.status.ProgressingSince = nil
		return
	}
	current.explanation = redactIf(state.monitor.Metadata.Confidential, explainHealth(*health, current.tracker.Current))
}

// findCause returns the first diagnosis among the unhealthy objects, or nil. It sets state.diagnosis.crashLooping.
func (o *observer) findCause(ctx context.Context, state *releaseState, isOverdue bool) (*diagnosis.Diagnosis, error) {
	metadata := state.monitor.Metadata
	diagnoser, err := o.deployer.NewDiagnoser(metadata.ServiceAccount, metadata.Confidential, isOverdue)
	if err != nil {
		return nil, err
	}
	for _, ref := range selectDiagnosed(state.health, state.diagnosis.crashLooping) {
		object, err := diagnoser.Client.Get(ctx, ref)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		found, err := diagnoser.Diagnose(ctx, object)
		switch {
		case err != nil:
			return nil, err
		case found == nil:
		case found.IsCrashLoop:
			state.diagnosis.crashLooping = ref
			return found, nil
		case slices.Contains(state.health.UnhealthyRefs, ref):
			state.diagnosis.crashLooping = cluster.ResourceRef{}
			return found, nil
		}
	}
	state.diagnosis.crashLooping = cluster.ResourceRef{}
	return nil, nil
}

// selectDiagnosed returns the objects to diagnose: the failed ones if there are any, and otherwise crashLooping, which
// may be the zero value, the workloads and the others.
func selectDiagnosed(health drift.Report, crashLooping cluster.ResourceRef) []cluster.ResourceRef {
	var workloads, others []cluster.ResourceRef
	if crashLooping != (cluster.ResourceRef{}) && len(health.Failed) == 0 {
		workloads = append(workloads, crashLooping)
	}
	for _, ref := range health.UnhealthyRefs {
		switch {
		case slices.Contains(workloads, ref):
		case len(health.Failed) > 0 && findProblem(health.Failed, ref.ObjectRef) == nil:
		case diagnosis.HasPods(ref.GroupKind()):
			workloads = append(workloads, ref)
		default:
			others = append(others, ref)
		}
		if len(workloads) == maxDiagnosedObjects {
			break
		}
	}
	selected := slices.Concat(workloads, others)
	return selected[:min(len(selected), maxDiagnosedObjects)]
}

// explainHealth returns nil unless found describes an object with the most severe kind of problem in health.
func explainHealth(health drift.Report, found *diagnosis.Diagnosis) error {
	problems := health.Failed
	if len(health.Failed)+len(health.Missing) == 0 {
		problems = health.Progressing
	}
	if found == nil {
		return nil
	}
	problem := findProblem(problems, found.Object)
	if problem == nil {
		return nil
	}
	// The monitor has omitted confidential values from the message.
	return redact.Errorf("%s: %w", problem.Object, found.Explain(redact.New(problem.Message)))
}

// findProblem returns the problem of the object ref, or nil.
func findProblem(problems []v1alpha1.ObjectProblem, ref cluster.ObjectRef) *v1alpha1.ObjectProblem {
	object := ref.String()
	index := slices.IndexFunc(problems, func(problem v1alpha1.ObjectProblem) bool { return problem.Object == object })
	if index < 0 {
		return nil
	}
	return &problems[index]
}

// getDeadlineDelay returns the time from now until the progress deadline, which is negative once that has passed.
// It returns 0 if the monitored revision has been healthy.
func (s *releaseState) getDeadlineDelay(now time.Time) time.Duration {
	if s.monitor == nil || s.status.ProgressingSince == nil {
		return 0
	}
	return s.status.ProgressingSince.Add(s.monitor.Metadata.Options.GetProgressDeadline()).Sub(now)
}

func (s *releaseState) isPastDeadline(now time.Time) bool { return s.getDeadlineDelay(now) < 0 }

// startProgressDeadline is called before the status records the deploy of digest as the Helm revision.
func (s *releaseState) startProgressDeadline(digest string, revision int) {
	if s.status.Helm == nil || s.status.Helm.Revision != revision || s.status.AppliedDigest != digest {
		s.status.ProgressingSince = new(metav1.Now())
	}
}
