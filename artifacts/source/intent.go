package source

import (
	"context"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/signature"
	"lading.dev/lading/artifacts/trust"
)

// VerifiedIntent is a deployment intent that satisfies the trust policy for the name inside it.
type VerifiedIntent struct {
	*format.Intent
	Grant trust.IntentGrant
}

// GetIntent returns the intent with manifestDigest, if it satisfies the trust policy for its own name and for members.
// It sends no request for a cached intent. The caller must compare the intent's name and environment with those that it expects.
func (s *Source) GetIntent(ctx context.Context, repository, manifestDigest string, members ...string) (*VerifiedIntent, error) {
	verified := &VerifiedIntent{}
	err := s.runPull(repository, manifestDigest, func(p *pull) error {
		_, err := p.verifySignatures(ctx, func(policy *trust.Policy, signatures signature.Set) (trust.Grant, error) {
			manifest, err := format.As[*format.IntentManifest](p.root)
			if err != nil {
				return trust.Grant{}, err
			}
			verified.Intent = manifest.Intent
			verified.Grant, err = policy.VerifyIntent(p.ref.Digest, manifest.Name(), signatures, members...)
			return trust.Grant{}, err
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return verified, nil
}

// GetPolicy returns the current trust policy.
func (s *Source) GetPolicy() *trust.Policy { return s.getPolicy() }
