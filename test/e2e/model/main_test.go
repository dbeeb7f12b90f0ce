// Package model_test runs the built agent through seeded random scenarios against a real API server. An oracle that
// shares no code with the agent checks every DELETE request by the deletion rules, and each scenario must end in the
// same state as a fresh install.
//
// LADING_MODEL_SEEDS selects other seeds than the quick set, either one (17) or an inclusive range (1-300):
//
//	LADING_MODEL_SEEDS=1-300 go test ./test/e2e/model -timeout 1h
//
// A seed determines the steps, but not the order of the agent's concurrent writes.
package model_test

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"lading.dev/lading/test/testenv"
)

const (
	seedsVariable           = "LADING_MODEL_SEEDS"
	quickSeeds              = "1-8"
	concurrentScenarioCount = 16
)

func TestAgent_FollowsTheDeletionRulesInRandomScenarios(t *testing.T) {
	first, last := parseSeedRange(t, cmp.Or(os.Getenv(seedsVariable), quickSeeds))
	// The API server inherits this. It trades memory for CPU time.
	t.Setenv("GOGC", "400")
	cluster := testenv.StartCluster(t, func(environment *envtest.Environment) {
		// No controller would remove the finalizer that this plugin adds to volumes and claims.
		environment.ControlPlane.GetAPIServer().Configure().
			Append("disable-admission-plugins", "StorageObjectInUseProtection").
			Set("enable-priority-and-fairness", "false")
	})
	startControllers(t, cluster)
	// A scenario mostly waits, so the limit of t.Parallel, which is the number of CPUs, is too low.
	var group errgroup.Group
	group.SetLimit(concurrentScenarioCount)
	for seed := first; seed <= last; seed++ {
		group.Go(func() error {
			t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) { newRunner(t, cluster, seed).runScenario() })
			return nil
		})
	}
	testenv.Must(t, group.Wait())
}

func parseSeedRange(t *testing.T, text string) (first, last uint64) {
	t.Helper()
	firstText, lastText, _ := strings.Cut(text, "-")
	first, firstErr := strconv.ParseUint(firstText, 10, 32)
	last, lastErr := strconv.ParseUint(cmp.Or(lastText, firstText), 10, 32)
	if firstErr != nil || lastErr != nil || last < first {
		t.Fatalf("%s is %q, expected a seed such as 17 or a range such as 1-300", seedsVariable, text)
	}
	return first, last
}
