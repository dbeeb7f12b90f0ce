package intent

import (
	"slices"

	"lading.dev/lading/artifacts/trust"
)

// maxWatermarks limits the watermarks of one name.
const maxWatermarks = 8

// watermark is the newest intent that the cluster has accepted from one credential, for one environment and name.
type watermark struct {
	Environment string           `json:"environment"`
	Signer      trust.Credential `json:"signer"`
	Sequence    int64            `json:"sequence"`
	// Intent is the intent's digest. It is empty if the intent is that of the name's application.
	Intent string `json:"intent,omitempty"`
	// RolledBack means that the cluster has left the intent's digest for its fallback.
	RolledBack bool `json:"rolledBack,omitempty"`
}

// watermarks are those of one name, starting with the most recently accepted.
type watermarks []watermark

// findHighest returns the watermark with the highest sequence in environment among those whose signer isTrusted accepts,
// or the zero value. Dropping a stolen key from the policy thus undoes its sequences, and keeps those of other signers.
func (w watermarks) findHighest(environment string, isTrusted func(trust.Credential) bool) watermark {
	var highest watermark
	for _, candidate := range w {
		if candidate.Environment == environment && candidate.Sequence > highest.Sequence && isTrusted(candidate.Signer) {
			highest = candidate
		}
	}
	return highest
}

// withRevision returns the watermarks after the cluster has accepted revision, whose intent signers have signed.
func (w watermarks) withRevision(environment string, signers []trust.Credential, revision *Revision) watermarks {
	var updated watermarks
	for _, signer := range signers {
		updated = append(updated, watermark{
			Environment: environment, Signer: signer, Sequence: revision.Sequence, Intent: revision.Intent, RolledBack: revision.isRollback,
		})
	}
	earlier := slices.Clone(w)
	for i := range earlier {
		if earlier[i].Intent == revision.Intent {
			earlier[i].RolledBack = revision.isRollback
		}
	}
	return earlier.prepend(updated)
}

// prepend returns updated, followed by the watermarks of w that it does not replace.
func (w watermarks) prepend(updated watermarks) watermarks {
	all := slices.Clone(updated)
	for _, earlier := range w {
		if !slices.ContainsFunc(updated, earlier.hasSameScope) {
			all = append(all, earlier)
		}
	}
	return all[:min(len(all), maxWatermarks)]
}

func (w watermark) hasSameScope(other watermark) bool {
	return w.Environment == other.Environment && w.Signer == other.Signer
}
