package trust

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"lading.dev/lading/artifacts/signature"
)

// ErrTooFewSigners is an ErrUntrusted for an intent that has an authorized signature, and needs more.
var ErrTooFewSigners = fmt.Errorf("%w", ErrUntrusted)

// tooFewSignersError is an ErrTooFewSigners with the message of another error.
type tooFewSignersError struct{ error }

func (tooFewSignersError) Unwrap() error { return ErrTooFewSigners }

// Credential identifies a key or a keyless identity independently of any policy. It can be stored as JSON.
type Credential struct {
	// Key is a signature.KeyID in hexadecimal, or empty for a keyless identity.
	Key     string `json:"key,omitempty"`
	Issuer  string `json:"issuer,omitempty"`
	Subject string `json:"subject,omitempty"`
}

// IntentGrant lists who authorized a deployment intent.
type IntentGrant struct {
	// Signers are the policy's names of the signers, sorted.
	Signers []string
	// Credentials are the keys and identities with which they signed.
	Credentials []Credential
}

// VerifyIntent decides whether set authorizes the deployment intent with digest subject for name, and for each of
// members, which are those of the application name.
// The caller must check that name equals the name inside the intent. With ErrTooFewSigners, the grant lists those so far.
func (p *Policy) VerifyIntent(subject digest.Digest, name string, set signature.Set, members ...string) (IntentGrant, error) {
	if p.revoked[subject] {
		return IntentGrant{}, fmt.Errorf("%w: the trust policy lists this intent as revoked; sign a new one", ErrRevoked)
	}
	// Every key of the policy is tried, so that a rejection can name a signer who may only build.
	everyone := &Policy{signers: slices.Concat(p.signers, p.deployers), root: p.root}
	result := everyone.verifySignatures(subject, set)
	grant, err := p.authorizeIntent(name, result)
	if err != nil {
		return grant, err
	}
	for _, member := range members {
		memberGrant, err := p.authorizeIntent(member, result)
		if err != nil {
			return memberGrant, fmt.Errorf("member %s: %w", member, err)
		}
		for _, c := range memberGrant.Credentials {
			if !slices.Contains(grant.Credentials, c) {
				grant.Credentials = append(grant.Credentials, c)
			}
		}
	}
	return grant, nil
}

// authorizeIntent decides whether the verified signatures of result may deploy name.
func (p *Policy) authorizeIntent(name string, result verificationResult) (IntentGrant, error) {
	rules := p.getIntentRules()
	var grant IntentGrant
	var counted []*signer
	for _, c := range result.verified {
		authorized := rules.findAuthorizedSigners(c, name)
		if len(authorized) > 0 {
			grant.Credentials = append(grant.Credentials, c.export())
		}
		if s := findUncounted(authorized, counted); s != nil {
			counted = append(counted, s)
			grant.Signers = append(grant.Signers, s.name)
		}
	}
	slices.Sort(grant.Signers)
	if len(counted) >= rules.getThreshold(name) {
		return grant, nil
	}
	if builder := p.findBuilder(result.verified); builder != nil && len(counted) == 0 {
		return IntentGrant{}, fmt.Errorf("%w: signed by %s, who may build but is not among the trust policy's deployers; sign it as a deployer", ErrUntrusted, builder.name)
	}
	err := rules.buildRejectionError(name, result, counted)
	switch {
	case len(counted) > 0:
		err = tooFewSignersError{err}
	case errors.Is(err, ErrUnsigned):
		err = fmt.Errorf("%w: the intent has no signature", ErrUnsigned)
	}
	return grant, err
}

// AllowsDeploy reports whether a signature by c counts for the intents of name.
func (p *Policy) AllowsDeploy(c Credential, name string) bool {
	parsed := credential{identity: signature.Identity{Issuer: c.Issuer, Subject: c.Subject}}
	// An invalid key decodes to an ID that no key has.
	key, _ := hex.DecodeString(c.Key)
	copy(parsed.key[:], key)
	return len(p.getIntentRules().findAuthorizedSigners(parsed, name)) > 0
}

// getIntentRules returns the signers and thresholds of intents. They are those of bundles, unless p lists deployers.
func (p *Policy) getIntentRules() *Policy {
	rules := &Policy{signers: p.signers}
	if p.hasDeployers {
		rules.signers = p.deployers
	}
	for _, t := range p.thresholds {
		switch {
		case t.deployerCount > 0:
			rules.thresholds = append(rules.thresholds, threshold{bundles: t.bundles, signerCount: t.deployerCount})
		case !p.hasDeployers:
			rules.thresholds = append(rules.thresholds, t)
		}
	}
	return rules
}

// findBuilder returns a signer with one of credentials that no deployer has, or nil.
func (p *Policy) findBuilder(credentials []credential) *signer {
	for _, c := range credentials {
		hasCredential := func(s *signer) bool { return s.hasCredential(c) }
		index := slices.IndexFunc(p.signers, hasCredential)
		if p.hasDeployers && index >= 0 && !slices.ContainsFunc(p.deployers, hasCredential) {
			return p.signers[index]
		}
	}
	return nil
}

func (c credential) export() Credential {
	if c.identity == (signature.Identity{}) {
		return Credential{Key: hex.EncodeToString(c.key[:])}
	}
	return Credential{Issuer: c.identity.Issuer, Subject: c.identity.Subject}
}
