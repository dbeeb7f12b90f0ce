package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/artifacts"
	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/signature"
	"lading.dev/lading/artifacts/trust"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/rollout"
	"lading.dev/lading/pkg/text"
)

var (
	// ErrKeyRequired means that a Bundle has a deployment intent, and that a change which needs a new one has no Signing.
	ErrKeyRequired = errors.New("the Bundle has a deployment intent, so this change must be signed")
	// ErrUnverifiedIntent means that a new intent would inherit from one that neither Signing.Signer nor Signing.Policy verifies.
	ErrUnverifiedIntent = errors.New("has no signature that this command can verify")
	// ErrNoRepository means that the removal of a deleted Bundle has a Signing and no RemovalPlan.Repository.
	ErrNoRepository = errors.New("the Bundle was deleted, so the repository for its intent is unknown")
	// ErrUnverifiedDigest means that only the hub names a digest which a new intent would have.
	ErrUnverifiedDigest = errors.New("only the hub says that")
)

// Signing makes an operation sign a deployment intent. The intent has only what the caller passes and what the previous
// intent has. The hub's copy of those fields is never signed, because the hub may be compromised.
type Signing struct {
	Registry *registry.Client
	Signer   *signature.Signer
	// Policy, if set, verifies the earlier intents of other signers.
	Policy *trust.Policy
	// NoFallback omits the fallback, so that no cluster returns to the previous digest without a new intent.
	NoFallback bool
}

// intentChain is one operation's view of the intents of one environment and name.
type intentChain struct {
	signing    *Signing
	key        client.ObjectKey
	repository string
	// hubIntent is the Bundle's spec.intent from which the chain was loaded.
	hubIntent string
	// newest is the last intent in repository, or nil. It may be unverified.
	newest *artifacts.StoredIntent
	// base is the verified intent that the next one replaces, or nil.
	base *artifacts.StoredIntent
	// inherited is base, or the intent before it if base is a removal. It is empty if there is none.
	inherited format.Intent
	// sequence is that of the next intent.
	sequence int64
	// planned is the intent that the Bundle's next write names, or nil. published is the last one that was pushed.
	planned   *format.Intent
	published digest.Digest
}

// loadChain finds and verifies the newest intent of the Bundle at key in repository. spec, the Bundle's, is only a hint.
func (s *Signing) loadChain(ctx context.Context, key client.ObjectKey, repository string, spec *v1alpha1.BundleSpec) (*intentChain, error) {
	chain := &intentChain{signing: s, key: key, repository: repository, hubIntent: spec.Intent}
	var err error
	chain.newest, chain.base, err = s.findNewest(ctx, key, repository, spec.Intent)
	if err != nil {
		return nil, err
	}
	if spec.Intent != "" && spec.Repository != repository {
		// The bundle moves. If its former registry is gone, the new intent inherits nothing.
		_, former, _ := s.findNewest(ctx, key, spec.Repository, spec.Intent)
		if former != nil && (chain.newest == nil || former.Sequence > chain.newest.Sequence) {
			chain.base = former
		}
	}
	var previousSequence int64
	if chain.base != nil {
		previousSequence = chain.base.Sequence
	}
	chain.sequence = rollout.NextSequence(previousSequence, time.Now())
	deployed, err := chain.findVerified(ctx, func(intent *format.Intent) bool { return !intent.Remove })
	if deployed != nil {
		chain.inherited = *deployed
	}
	return chain, err
}

// findNewest returns the newest intent in repository, or nil. verified is the same intent, or nil if it is not verified.
func (s *Signing) findNewest(ctx context.Context, key client.ObjectKey, repository, hint string) (newest, verified *artifacts.StoredIntent, err error) {
	newest, err = artifacts.FindNewestIntent(ctx, s.Registry, repository, key.Namespace, key.Name, digest.Digest(hint))
	// A hub could name a repository of its own, with a copy of an old intent.
	if err != nil || newest == nil || newest.Repository != repository {
		return newest, nil, err
	}
	isVerified, err := s.verifyIntent(ctx, newest)
	if !isVerified {
		return newest, nil, err
	}
	return newest, newest, nil
}

func (s *Signing) verifyIntent(ctx context.Context, intent *artifacts.StoredIntent) (bool, error) {
	isVerified := func(set signature.Set) bool {
		if s.Policy != nil {
			if _, err := s.Policy.VerifyIntent(intent.Reference.Digest, intent.Name, set); err == nil {
				return true
			}
		}
		return s.Signer.HasSigned(intent.Reference.Digest, set)
	}
	set, err := artifacts.FetchSignatures(ctx, s.Registry, intent.Reference, isVerified)
	return err == nil && isVerified(set), err
}

// walkIntents yields newest, which may be nil, and then each previous intent that its repository has. It verifies no signature.
func walkIntents(ctx context.Context, registryClient *registry.Client, newest *artifacts.StoredIntent) iter.Seq2[*artifacts.StoredIntent, error] {
	return func(yield func(*artifacts.StoredIntent, error) bool) {
		for intent := newest; intent != nil && yield(intent, nil) && intent.Previous != ""; {
			previous, err := artifacts.PullIntent(ctx, registryClient, intent.Reference.Repository, intent.Previous.String())
			if err != nil && !errors.Is(err, registry.ErrNotFound) {
				yield(nil, err)
			}
			if err != nil || previous.Name != intent.Name || previous.Environment != intent.Environment {
				return
			}
			intent = previous
		}
	}
}

// findVerified returns the newest verified intent, starting at c.base, that matches. It returns nil if there is none.
func (c *intentChain) findVerified(ctx context.Context, matches func(*format.Intent) bool) (*format.Intent, error) {
	for intent, err := range walkIntents(ctx, c.signing.Registry, c.base) {
		if err != nil {
			return nil, err
		}
		if !matches(intent.Intent) {
			continue
		}
		if intent == c.base {
			return intent.Intent, nil
		}
		// An older match must not replace one that cannot be verified, since that may have narrowed it.
		if isVerified, err := c.signing.verifyIntent(ctx, intent); !isVerified {
			return nil, err
		}
		return intent.Intent, nil
	}
	return nil, nil
}

// checkDigestSource returns ErrUnverifiedDigest unless the hub cannot have chosen candidate: input, the user's text, is
// the whole digest; c.base allows it; or input abbreviates it, and an earlier intent has it. It returns the digest's commit.
func (c *intentChain) checkDigestSource(ctx context.Context, candidate digest.Digest, input string) (string, error) {
	isNamed := strings.HasSuffix(input, candidate.Encoded())
	isCurrent := c.base != nil && (candidate == c.base.Digest || candidate == c.base.Fallback)
	if isNamed || isCurrent || matchesDigest(input[strings.LastIndex(input, "@")+1:], candidate.String()) {
		source, err := c.findVerified(ctx, func(intent *format.Intent) bool { return intent.Digest == candidate })
		switch {
		case source != nil:
			return source.Commit, nil
		case err != nil || isNamed || isCurrent:
			return "", err
		}
	}
	if c.base == nil && c.newest != nil {
		return "", fmt.Errorf("%w the digest is %s: %w", ErrUnverifiedDigest, candidate, c.newUnverifiedError("digest"))
	}
	return "", fmt.Errorf("%w the digest is %s; no verified intent of %s in %s confirms it", ErrUnverifiedDigest, candidate, c.key.Name, c.key.Namespace)
}

// CheckPromotion returns an error unless revision, which the hub of the environment at key reports as proven, may be signed
// for another environment. input is the digest that the user gave, or empty. It returns the verified commit, if there is one.
func (s *Signing) CheckPromotion(ctx context.Context, key client.ObjectKey, revision v1alpha1.Artifact, input string) (string, error) {
	chain, err := s.loadChain(ctx, key, revision.Repository, &v1alpha1.BundleSpec{})
	if err != nil {
		return "", err
	}
	return chain.checkDigestSource(ctx, digest.Digest(revision.Digest), input)
}

// newUnverifiedError says why no intent has the Bundle's field.
func (c *intentChain) newUnverifiedError(field string) error {
	if c.newest == nil {
		return fmt.Errorf("%s has no intent in %s from which to take the %s", c.key.Name, c.repository, field)
	}
	if c.newest.Repository != c.repository {
		return fmt.Errorf("the newest intent in %s is a copy from %.255q, so its %s may be out of date", c.repository, c.newest.Repository, field)
	}
	return fmt.Errorf("the intent %s, which has the %s, %w", text.ShortDigest(c.newest.Reference.Digest.String()), field, ErrUnverifiedIntent)
}

// setPlanned links intent to the chain, and makes spec name it.
func (c *intentChain) setPlanned(intent *format.Intent, spec *v1alpha1.BundleSpec) error {
	intent.Sequence = c.sequence
	intent.Repository = c.repository
	intent.Index = 1
	if c.newest != nil && c.newest.Repository == c.repository {
		intent.Index = c.newest.Index + 1
	}
	if previous := cmp.Or(c.base, c.newest); previous != nil {
		intent.Previous = previous.Reference.Digest
	}
	artifact, err := format.PackIntent(intent)
	if err != nil {
		return err
	}
	c.planned = intent
	spec.Intent = artifact.Manifest.Digest.String()
	spec.Fallback = intent.Fallback.String()
	return nil
}

// publish pushes and signs the planned intent, which spec names, unless an earlier attempt has.
func (c *intentChain) publish(ctx context.Context, spec *v1alpha1.BundleSpec) error {
	if c.planned == nil || c.published.String() == spec.Intent {
		return nil
	}
	if c.published != "" {
		// The plan has changed after a write conflict. Two intents must not have one sequence.
		c.sequence++
		if err := c.setPlanned(c.planned, spec); err != nil {
			return err
		}
	}
	stored, err := artifacts.PublishIntents(ctx, c.signing.Registry, c.repository, []*format.Intent{c.planned}, c.signing.Signer)
	if err != nil {
		return err
	}
	c.published = stored[0].Reference.Digest
	return nil
}
