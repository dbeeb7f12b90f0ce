package client

import (
	"context"
	"errors"
	"slices"

	"github.com/opencontainers/go-digest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/artifacts"
	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/signature"
	"lading.dev/lading/artifacts/trust"
	"lading.dev/lading/pkg/parallel"
)

// IntentRecord is one intent in the history of a name.
type IntentRecord struct {
	Reference registry.Reference `json:"reference"`
	*format.Intent
	// Signers are the policy's names if Verified is true, and otherwise the keys that the signatures claim.
	Signers  []string `json:"signers"`
	Verified bool     `json:"verified"`
	// Error is why the policy rejects the intent.
	Error string `json:"error,omitempty"`
}

// ReadIntentHistory returns every intent of the Bundle at key in repository, newest first. hint is the Bundle's
// spec.intent, or empty. If policy is nil, no signature is verified.
func ReadIntentHistory(ctx context.Context, registryClient *registry.Client, key client.ObjectKey, repository, hint string, policy *trust.Policy) ([]IntentRecord, error) {
	newest, err := artifacts.FindNewestIntent(ctx, registryClient, repository, key.Namespace, key.Name, digest.Digest(hint))
	if err != nil {
		return nil, err
	}
	var intents []*artifacts.StoredIntent
	for intent, err := range walkIntents(ctx, registryClient, newest) {
		if err != nil {
			return nil, err
		}
		intents = append(intents, intent)
	}
	return parallel.Map(ctx, maxConcurrency, intents, func(ctx context.Context, intent *artifacts.StoredIntent) (IntentRecord, error) {
		// The record names every signer.
		set, err := artifacts.FetchSignatures(ctx, registryClient, intent.Reference, func(signature.Set) bool { return false })
		return describeIntent(intent, set, policy), err
	})
}

func describeIntent(intent *artifacts.StoredIntent, set signature.Set, policy *trust.Policy) IntentRecord {
	record := IntentRecord{Reference: intent.Reference, Intent: intent.Intent, Signers: listClaimedSigners(intent.Reference.Digest, set)}
	if policy == nil {
		return record
	}
	grant, err := policy.VerifyIntent(intent.Reference.Digest, intent.Name, set)
	if err == nil || errors.Is(err, trust.ErrTooFewSigners) {
		record.Signers = grant.Signers
	}
	if err != nil {
		record.Error = err.Error()
	}
	record.Verified = err == nil
	return record
}

// listClaimedSigners returns, sorted, the signers that the signatures of subject name.
func listClaimedSigners(subject digest.Digest, set signature.Set) []string {
	signers := []string{}
	isSigned := false
	for _, s := range set {
		statement, err := s.ParseStatement(subject)
		if err != nil {
			continue
		}
		isSigned = true
		if key, isNamed := statement.KeyHint(); isNamed {
			signers = append(signers, key.String())
		} else if statement.IsKeyless() {
			signers = append(signers, "a keyless identity")
		}
	}
	if isSigned && len(signers) == 0 {
		// A simple signature does not name its key.
		return []string{"an unnamed key"}
	}
	slices.Sort(signers)
	return slices.Compact(signers)
}
