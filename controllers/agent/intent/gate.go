// Package intent decides whether a deployment intent allows a change of a Release, and stores the highest sequence of
// each name. Every controller that takes revisions from outside the cluster writes its Releases through a Gate.
package intent

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/source"
	"lading.dev/lading/artifacts/trust"
	"lading.dev/lading/pkg/api/v1alpha1"
)

// pullTimeout bounds the pull of an intent and its signatures, which take a few kilobytes.
const pullTimeout = 2 * time.Minute

var errUnreadable = errors.New("the stored sequences are unreadable")

// Options configure a Gate.
type Options struct {
	// Config and Namespace are the agent's own.
	Config    *rest.Config
	Namespace string
	Source    *source.Source
	// GetFacts, if set, returns the agent's own cluster facts, or nil.
	GetFacts func() *v1alpha1.AgentFacts
	// Environment, if set, overrides Request.Environment.
	Environment string
	// RequireIntents requires an intent for every name, and not only for those that have had one.
	RequireIntents bool
}

// Gate applies the acceptance rule. It is safe for concurrent use, by one caller for each name.
type Gate struct {
	options Options
	store   watermarkStore
}

// Request asks to change the Release Name.
type Request struct {
	Name string
	// Environment is the hub's namespace or the channel's name, as the agent is configured.
	Environment string
	// Intent is the digest of an intent in Repository, or empty.
	Repository, Intent string
	// Entry is the revision that a hub has assigned. If it is nil, the intent alone determines the revision.
	Entry *v1alpha1.Entry
	// Facts are the hub's facts that the Release will have, or nil.
	Facts *v1alpha1.Facts
	// Current is the stored Release, or nil.
	Current *v1alpha1.Release
}

// NewGate returns a Gate. It sends no request.
func NewGate(options Options) (*Gate, error) {
	coreClient, err := typedcorev1.NewForConfig(options.Config)
	if err != nil {
		return nil, err
	}
	if options.GetFacts == nil {
		options.GetFacts = func() *v1alpha1.AgentFacts { return nil }
	}
	return &Gate{options: options, store: watermarkStore{configMaps: coreClient.ConfigMaps(options.Namespace)}}, nil
}

// Apply verifies the intent of request, stores its sequence, and then calls writeRelease, which must use
// Revision.ApplyTo. The revision is nil if request has no intent and needs none.
// It returns a *Refusal if the request is not allowed, and has then changed nothing. Repeating a call is harmless.
func (g *Gate) Apply(ctx context.Context, request Request, writeRelease func(*Revision) error) error {
	if request.Intent == "" {
		isRequired, err := g.RequiresIntent(ctx, request.Name, request.Current)
		if err != nil {
			return err
		}
		if isRequired {
			return newRefusal(v1alpha1.ReasonIntentRequired, "the cluster requires a deployment intent for %s, and the hub's entry has none; repeat the command with a signing key", request.Name)
		}
		return writeRelease(nil)
	}
	verified, err := g.pullIntent(ctx, request.Repository, request.Intent)
	if err != nil {
		return err
	}
	revision, err := g.acceptIntent(ctx, request, verified)
	if err != nil {
		return err
	}
	// A later change of the cluster facts is checked against this intent, when the registry may be unreachable.
	g.pinIntent(request.Name, revision)
	return writeRelease(revision)
}

// GetMode returns the value of a Report's status.intents. It returns "" if g is nil.
func (g *Gate) GetMode() string {
	switch {
	case g == nil:
		return ""
	case g.options.RequireIntents:
		return v1alpha1.IntentsRequired
	}
	return v1alpha1.IntentsOptional
}

// RequiresIntent reports whether name may change only under an intent. current is its Release, or nil.
func (g *Gate) RequiresIntent(ctx context.Context, name string, current *v1alpha1.Release) (bool, error) {
	if g.options.RequireIntents || (current != nil && current.Annotations[v1alpha1.IntentAnnotation] != "") {
		return true, nil
	}
	stored, err := g.store.load(ctx, name)
	switch {
	case apierrors.IsForbidden(err):
		// An agent that may not read the watermarks cannot accept an intent either.
		return false, nil
	case errors.Is(err, errUnreadable):
		return true, nil
	}
	return len(stored[name]) > 0, err
}

// pullIntent is Source.GetIntent with a timeout. Its error is a *Refusal unless ctx is done.
func (g *Gate) pullIntent(ctx context.Context, repository, intentDigest string, members ...string) (*source.VerifiedIntent, error) {
	pullCtx, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	verified, err := g.options.Source.GetIntent(pullCtx, repository, intentDigest, members...)
	if err != nil {
		return nil, cmp.Or[error](ctx.Err(), classifyPullError(err))
	}
	return verified, nil
}

// findHighest returns the highest of stored, the watermarks of name, whose signer the trust policy allows to deploy it.
func (g *Gate) findHighest(stored watermarks, environment, name string) watermark {
	policy := g.options.Source.GetPolicy()
	return stored.findHighest(environment, func(c trust.Credential) bool { return policy.AllowsDeploy(c, name) })
}

// acceptIntent applies the acceptance rule, and stores the new watermarks.
func (g *Gate) acceptIntent(ctx context.Context, request Request, verified *source.VerifiedIntent) (*Revision, error) {
	rule := acceptance{
		request: request, intent: verified.Intent,
		environment: cmp.Or(g.options.Environment, request.Environment), agentFacts: g.options.GetFacts(),
	}
	var revision *Revision
	err := g.store.update(ctx, []string{request.Name}, func(stored watermarks) (watermarks, error) {
		rule.highest = g.findHighest(stored, rule.environment, request.Name)
		var refusal *Refusal
		revision, refusal = rule.decideRevision()
		if refusal != nil {
			return nil, refusal
		}
		return stored.withRevision(rule.environment, verified.Grant.Credentials, revision), nil
	})
	if errors.Is(err, errUnreadable) {
		return nil, newRefusal(v1alpha1.ReasonReleaseRejected, "%v", err)
	}
	return revision, err
}

func (g *Gate) pinIntent(name string, revision *Revision) {
	owner := "intent/" + name
	if revision.Remove {
		g.options.Source.Pin(owner)
		return
	}
	g.options.Source.Pin(owner, revision.Intent)
}

// pullRefusals maps the errors of Source.GetIntent to reasons. The first match wins.
var pullRefusals = []struct {
	err     error
	refusal Refusal
}{
	{trust.ErrTooFewSigners, Refusal{Reason: v1alpha1.ReasonAwaitingSignature, IsWaiting: true}},
	{trust.ErrUntrusted, Refusal{Reason: v1alpha1.ReasonIntentUntrusted}},
	{trust.ErrUnsigned, Refusal{Reason: v1alpha1.ReasonIntentUntrusted}},
	{trust.ErrBadSignature, Refusal{Reason: v1alpha1.ReasonIntentUntrusted}},
	{trust.ErrRevoked, Refusal{Reason: v1alpha1.ReasonRevoked}},
	{format.ErrInvalid, Refusal{Reason: v1alpha1.ReasonIntentInvalid}},
	{format.ErrUnsupported, Refusal{Reason: v1alpha1.ReasonUnsupported}},
	{source.ErrTampered, Refusal{Reason: v1alpha1.ReasonTampered}},
	{source.ErrUnauthorized, Refusal{Reason: v1alpha1.ReasonUnauthorized}},
	{source.ErrCacheFull, Refusal{Reason: v1alpha1.ReasonCacheFull}},
	{source.ErrCacheUnwritable, Refusal{Reason: v1alpha1.ReasonCacheFull}},
	{source.ErrNotFound, Refusal{Reason: v1alpha1.ReasonContentNotFound, IsWaiting: true}},
}

func classifyPullError(err error) *Refusal {
	refusal := Refusal{Reason: v1alpha1.ReasonContentUnavailable, IsWaiting: true}
	for _, candidate := range pullRefusals {
		if errors.Is(err, candidate.err) {
			refusal = candidate.refusal
			break
		}
	}
	if _, isOtherKind := errors.AsType[*format.KindError](err); isOtherKind {
		refusal.Reason = v1alpha1.ReasonIntentInvalid
	}
	refusal.Message = "intent " + err.Error()
	return &refusal
}
