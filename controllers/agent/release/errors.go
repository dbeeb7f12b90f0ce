package release

import (
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/source"
	"lading.dev/lading/artifacts/trust"
	"lading.dev/lading/controllers/agent/application"
	"lading.dev/lading/controllers/agent/intent"
	"lading.dev/lading/controllers/agent/internal/cluster"
	"lading.dev/lading/controllers/agent/internal/helm"
	"lading.dev/lading/controllers/agent/internal/prepull"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/manifest"
	"lading.dev/lading/pkg/parallel"
	"lading.dev/lading/pkg/redact"
	"lading.dev/lading/pkg/render"
	"lading.dev/lading/pkg/render/sops"
	"lading.dev/lading/pkg/render/worker"
	"lading.dev/lading/pkg/text"
)

var (
	errServiceAccount     = redact.New("read service account")
	errValuesFrom         = redact.New("valuesFrom")
	errModifiedExternally = redact.New("the Helm release was modified externally")
	errUninstall          = redact.New("uninstall")
)

// classifiedError is an error with its condition reason and its retry class.
type classifiedError struct {
	reason, message string
	class           retryClass
	// isWaiting means that nothing has failed: the Release is Reconciling, not Stalled.
	isWaiting bool
}

// hasClass returns false for a nil receiver.
func (e *classifiedError) hasClass(class retryClass) bool { return e != nil && e.class == class }

// hasSameCause reports whether e, which may be nil, differs from other at most in the text of the details of a diagnosis.
func (e *classifiedError) hasSameCause(other *classifiedError) bool {
	if e == nil || e.reason != other.reason {
		return false
	}
	cause, details := v1alpha1.SplitMessage(e.message)
	otherCause, otherDetails := v1alpha1.SplitMessage(other.message)
	return cause == otherCause && len(details) == len(otherDetails)
}

// retryClass says what fixes an error and what a retry costs, which determines the retry delay.
type retryClass int

const (
	// transient errors are fixed on the cluster. A retry costs a few reads.
	transient retryClass = iota
	// fetchFailed errors are fixed in a registry, a mirror or the cache.
	fetchFailed
	// verificationFailed errors are fixed by a new signature or a new trust policy.
	verificationFailed
	// expensive errors create a Helm revision or run hooks on every retry.
	expensive
	// disruptive errors change the workloads and roll them back on every retry.
	disruptive
	// blocked errors wait for another Release, whose change triggers the retry.
	blocked
	// held errors wait for the site's hold to change.
	held
	// prePulling errors wait for the nodes to pull images, which is polled.
	prePulling
	// terminal errors are fixed only by a new spec, new values or a new agent configuration.
	terminal
)

const retryJitter = 0.25

// retryBackoffs has the classes that are retried on a timer.
var retryBackoffs = map[retryClass]parallel.Backoff{
	transient:          {Initial: 500 * time.Millisecond, Max: 30 * time.Second, Jitter: retryJitter},
	fetchFailed:        {Initial: 500 * time.Millisecond, Max: 30 * time.Second, Jitter: retryJitter},
	verificationFailed: {Initial: time.Second, Max: time.Minute, Jitter: retryJitter},
	expensive:          {Initial: 5 * time.Second, Max: 5 * time.Minute, Jitter: retryJitter},
	disruptive:         {Initial: 10 * time.Minute, Max: 6 * time.Hour, Jitter: retryJitter},
}

// errorClassifications is the only mapping from errors to condition reasons.
// The first match wins, so an error is listed before the errors that it wraps.
var errorClassifications = []struct {
	matches func(error) bool
	result  classifiedError
}{
	{matchAny(helm.ErrPanic), classifiedError{reason: v1alpha1.ReasonInternalError, class: expensive}},
	{matchAny(application.ErrBusy), classifiedError{reason: v1alpha1.ReasonDeploying, class: transient, isWaiting: true}},
	{matchAny(application.ErrConflict), classifiedError{reason: v1alpha1.ReasonConflict, class: transient}},
	{matchAny(application.ErrIntentRequired), classifiedError{reason: v1alpha1.ReasonIntentRequired, class: verificationFailed}},
	{matchAny(trust.ErrRevoked), classifiedError{reason: v1alpha1.ReasonRevoked, class: verificationFailed}},
	{matchAny(trust.ErrBadSignature), classifiedError{reason: v1alpha1.ReasonBadSignature, class: verificationFailed}},
	{matchAny(trust.ErrUntrusted), classifiedError{reason: v1alpha1.ReasonUntrusted, class: verificationFailed}},
	{matchAny(trust.ErrUnsigned), classifiedError{reason: v1alpha1.ReasonUnsigned, class: verificationFailed}},
	{matchAny(source.ErrWrongName), classifiedError{reason: v1alpha1.ReasonWrongName, class: verificationFailed}},
	{matchAny(source.ErrTampered), classifiedError{reason: v1alpha1.ReasonTampered, class: fetchFailed}},
	{matchAny(source.ErrUnauthorized), classifiedError{reason: v1alpha1.ReasonUnauthorized, class: fetchFailed}},
	{matchAny(source.ErrCacheFull, source.ErrCacheUnwritable), classifiedError{reason: v1alpha1.ReasonCacheFull, class: fetchFailed}},
	{matchAny(source.ErrNotFound), classifiedError{reason: v1alpha1.ReasonContentNotFound, class: fetchFailed, isWaiting: true}},
	{matchAny(source.ErrUnavailable), classifiedError{reason: v1alpha1.ReasonContentUnavailable, class: fetchFailed, isWaiting: true}},
	{matchAny(format.ErrUnsupported), classifiedError{reason: v1alpha1.ReasonUnsupported, class: terminal}},
	{matchAny(format.ErrInvalid), classifiedError{reason: v1alpha1.ReasonInvalidArtifact, class: terminal}},
	{matchAny(sops.ErrDecrypt, render.ErrNoKey), classifiedError{reason: v1alpha1.ReasonDecryptionFailed, class: terminal}},
	{matchAny(render.ErrUnpinnedImage), classifiedError{reason: v1alpha1.ReasonUnpinnedImage, class: terminal}},
	{isMissingFacts, classifiedError{reason: v1alpha1.ReasonFactsMissing, class: terminal}},
	{matchAny(render.ErrTemplate), classifiedError{reason: v1alpha1.ReasonTemplateFailed, class: terminal}},
	{isHeldError, classifiedError{reason: v1alpha1.ReasonHeldBySite, class: held, isWaiting: true}},
	{matchAny(prepull.ErrPending), classifiedError{reason: v1alpha1.ReasonPrePulling, class: prePulling, isWaiting: true}},
	{matchAny(prepull.ErrFailed), classifiedError{reason: v1alpha1.ReasonPrePullFailed, class: prePulling}},
	{matchAny(prepull.ErrDeleted), classifiedError{reason: v1alpha1.ReasonPrePulling, class: transient, isWaiting: true}},
	{matchAny(errDependencyCycle), classifiedError{reason: v1alpha1.ReasonDependencyCycle, class: blocked}},
	{matchAny(errDependencyNotMet), classifiedError{reason: v1alpha1.ReasonDependencyNotReady, class: blocked, isWaiting: true}},
	{matchRolledBack(helm.ErrDeletionBlocked), classifiedError{reason: v1alpha1.ReasonDeletionBlocked, class: disruptive}},
	// The next plan finds the conflict before its first write, so a retry causes no second rollback.
	{matchRolledBack(helm.ErrConflict), classifiedError{reason: v1alpha1.ReasonConflict, class: expensive}},
	{matchAny(helm.ErrRolledBack), classifiedError{reason: v1alpha1.ReasonRolledBack, class: disruptive}},
	{matchAny(worker.ErrUnavailable), classifiedError{reason: v1alpha1.ReasonInternalError, class: expensive}},
	{matchAny(render.ErrLimitExceeded), classifiedError{reason: v1alpha1.ReasonRenderFailed, class: terminal}},
	{matchAny(helm.ErrEmptyRender), classifiedError{reason: v1alpha1.ReasonEmptyRender, class: expensive}},
	{matchAny(helm.ErrDeletionBlocked), classifiedError{reason: v1alpha1.ReasonDeletionBlocked, class: expensive}},
	{cluster.IsUnreachable, classifiedError{reason: v1alpha1.ReasonClusterUnavailable, class: transient, isWaiting: true}},
	{matchAny(errUninstall), classifiedError{reason: v1alpha1.ReasonRemoveFailed, class: expensive}},
	{matchAny(errModifiedExternally), classifiedError{reason: v1alpha1.ReasonChangedOutside, class: expensive}},
	{matchAny(helm.ErrBusy), classifiedError{reason: v1alpha1.ReasonHelmBusy, class: transient, isWaiting: true}},
	{matchAny(helm.ErrConflict), classifiedError{reason: v1alpha1.ReasonConflict, class: transient}},
	{matchAny(errServiceAccount), classifiedError{reason: v1alpha1.ReasonForbidden, class: transient}},
	{matchAny(errValuesFrom), classifiedError{reason: v1alpha1.ReasonValuesUnavailable, class: transient}},
	{apierrors.IsForbidden, classifiedError{reason: v1alpha1.ReasonForbidden, class: expensive}},
	{matchAny(manifest.ErrAliasLimit), classifiedError{reason: v1alpha1.ReasonRenderFailed, class: terminal}},
	{matchAny(helm.ErrRender), classifiedError{reason: v1alpha1.ReasonRenderFailed, class: expensive}},
	{matchAny(render.ErrRender), classifiedError{reason: v1alpha1.ReasonRenderFailed, class: terminal}},
	{matchAny(helm.ErrTest), classifiedError{reason: v1alpha1.ReasonTestFailed, class: expensive}},
	{matchAny(helm.ErrHook), classifiedError{reason: v1alpha1.ReasonHookFailed, class: expensive}},
	{matchAny(helm.ErrUnhealthy), classifiedError{reason: v1alpha1.ReasonUnhealthy, class: expensive}},
	{matchAny(helm.ErrTimeout), classifiedError{reason: v1alpha1.ReasonTimedOut, class: expensive}},
	{matchAny(cluster.ErrNotServed), classifiedError{reason: v1alpha1.ReasonDeployFailed, class: transient}},
}

// classifyError returns nil if err is nil.
func classifyError(err error) *classifiedError {
	if err == nil {
		return nil
	}
	result := classifiedError{reason: v1alpha1.ReasonDeployFailed, class: expensive}
	for _, classification := range errorClassifications {
		if classification.matches(err) {
			result = classification.result
			break
		}
	}
	if refusal, isRefusal := errors.AsType[*intent.Refusal](err); isRefusal {
		result = classifiedError{reason: refusal.Reason, class: verificationFailed, isWaiting: refusal.IsWaiting}
	}
	result.message = text.TruncateMiddle(err.Error(), maxConditionMessageBytes)
	return &result
}

// matchRolledBack returns a function that reports whether an error is refusal, found after an atomic upgrade had started.
func matchRolledBack(refusal error) func(error) bool {
	return func(err error) bool { return errors.Is(err, refusal) && errors.Is(err, helm.ErrRolledBack) }
}

// matchAny returns a function that reports whether an error wraps any of targets.
func matchAny(targets ...error) func(error) bool {
	return func(err error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
}
