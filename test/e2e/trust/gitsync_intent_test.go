package trust

import (
	"testing"

	"lading.dev/lading/test/testenv"
)

func TestGitSync_SignsIntents(t *testing.T) {
	s := newGitSyncFixture(t)
	s.newCommand("--once").Run(t)
	s.newCommand("--once", "--sign-intents").Run(t)
	first := s.getSpec("web")
	testenv.NewLadingCommand("verify", first.Repository+"@"+first.Intent, "--public-key", s.site.Key.Public).Run(t)

	s.Commit(map[string]string{"web/a.yaml": configMap("web", "2")})
	s.newCommand("--once").RunExpectingFailure(t, "must be signed", "--sign-intents")
	s.newCommand("--once", "--sign-intents").Run(t)
	if actual := s.getSpec("web"); actual.Intent == first.Intent || actual.Fallback != first.Digest {
		t.Fatalf("expected a new intent with the fallback %s, actual %+v", first.Digest, actual)
	}
}
