package trust_test

import (
	"errors"
	"strings"
	"testing"

	"lading.dev/lading/artifacts/trust"
)

func TestPolicy_VerifyIntent(t *testing.T) {
	const signers = `signers: [{name: ci, keys: [ci.pub], bundles: ["*"]}, {name: team, keys: [team.pub], bundles: [shop]}]` + "\n"
	const deployers = signers + `deployers: [{name: release, keys: [ci-next.pub], bundles: ["*"]}, {name: review, keys: [review.pub], bundles: [shop]}]` + "\n"
	for description, test := range map[string]struct {
		policy, name, signedBy string
		err                    error
		// expected is the grant's signers, or a part of the error.
		expected string
	}{
		"signers deploy by default":     {signers, "shop", "team", nil, "team"},
		"a signer's scope":              {signers, "db", "team", trust.ErrUntrusted, "may sign only shop"},
		"the signers' threshold":        {signers + "thresholds: [{bundles: [shop], signers: 2}]", "shop", "ci", trust.ErrTooFewSigners, "sign it as team"},
		"a lower threshold for intents": {signers + "thresholds: [{bundles: [shop], signers: 2, deployers: 1}]", "shop", "ci", nil, "ci"},
		"a deployer":                    {deployers + "thresholds: [{bundles: [shop], signers: 2}]", "shop", "review", nil, "review"},
		"a deployer's scope":            {deployers, "db", "review", trust.ErrUntrusted, "may sign only shop"},
		"a builder":                     {deployers, "shop", "ci", trust.ErrUntrusted, "ci, who may build"},
		"the last deployer is deleted":  {"---\n" + signers + "deployers:\n", "shop", "ci", trust.ErrUntrusted, "ci, who may build"},
		"too few deployers":             {deployers + "thresholds: [{bundles: [shop], deployers: 2}]", "shop", "ci review", trust.ErrTooFewSigners, "sign it as release"},
		"enough deployers":              {deployers + "thresholds: [{bundles: [shop], deployers: 2}]", "shop", "ci-next review", nil, "release review"},
		"no signature":                  {deployers, "shop", "", trust.ErrUnsigned, "the intent has no signature"},
		"revoked":                       {deployers + "revoked: [" + subject.String() + "]", "shop", "review", trust.ErrRevoked, "this intent"},
	} {
		policy := mustLoad(t, test.policy)
		grant, err := policy.VerifyIntent(subject, test.name, signBothFormats(strings.Fields(test.signedBy)...))
		actual := strings.Join(grant.Signers, " ")
		if err != nil {
			actual = err.Error()
		}
		if !errors.Is(err, test.err) || errors.Is(err, trust.ErrTooFewSigners) != errors.Is(test.err, trust.ErrTooFewSigners) || !strings.Contains(actual, test.expected) {
			t.Errorf("%s: expected %v and %q, actual %q", description, test.err, test.expected, actual)
		}
		for _, credential := range grant.Credentials {
			if !policy.AllowsDeploy(credential, test.name) || mustLoad(t, "signers: []").AllowsDeploy(credential, test.name) {
				t.Errorf("%s: expected only this policy to allow %v", description, credential)
			}
		}
	}
	if _, err := mustLoad(t, deployers).Verify(subject, "shop", signBothFormats("review")); !errors.Is(err, trust.ErrUntrusted) {
		t.Errorf("expected a deployer's signature not to count for a bundle, actual %v", err)
	}
	for signedBy, expected := range map[string]error{"review": trust.ErrUntrusted, "ci-next": nil} {
		if _, actual := mustLoad(t, deployers).VerifyIntent(subject, "shop", signBothFormats(signedBy), "db"); !errors.Is(actual, expected) {
			t.Errorf("%s deploys the member db: expected %v, actual %v", signedBy, expected, actual)
		}
	}
	for invalid, expected := range map[string]string{
		`deployers: [{name: a, keys: [ci.pub], bundles: ["*"], serviceAccount: a}]`: "delete the field",
		`deployers: [{name: a, keys: [ci.pub]}]`:                                    `deployer 1 ("a")`,
		`thresholds: [{bundles: [shop], deployers: 0}]`:                             "'deployers:' is 0",
	} {
		if _, actual := loadPolicy(signers + invalid); actual == nil || !strings.Contains(actual.Error(), expected) {
			t.Errorf("%s: expected %q, actual %v", invalid, expected, actual)
		}
	}
}
