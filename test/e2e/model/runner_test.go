package model_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
)

// freshPrefix starts the names of the namespace and the bundles of the fresh install.
const freshPrefix = "fresh-"

// runner runs the scenario of one seed, with an agent and namespaces of its own.
type runner struct {
	t     *testing.T
	site  *agentenv.Site
	scope scope
	steps []step
	// artifacts is keyed by revision number.
	artifacts map[int]v1alpha1.Artifact
	// agent belongs to the process that was started last.
	agent *interceptor
	gate  sync.RWMutex

	// mutex guards the fields below, which the interceptor also uses.
	mutex  sync.Mutex
	oracle *oracle
	// expectedUIDs holds the objects that were seen, and for which no DELETE was.
	expectedUIDs map[types.UID]object
	deletedUIDs  sets.Set[types.UID]
	violations   []error
	trace        []string
}

func newRunner(t *testing.T, cluster *testenv.Cluster, seed uint64) *runner {
	site := agentenv.New(t, cluster)
	steps, objectIDs := generateScenario(seed)
	r := &runner{
		t: t, site: site, steps: steps, scope: scope{t: t, cluster: cluster, namespace: site.AppNamespace, objectIDs: objectIDs},
		artifacts: map[int]v1alpha1.Artifact{}, oracle: newOracle(), expectedUIDs: map[types.UID]object{}, deletedUIDs: sets.New[types.UID](),
	}
	t.Cleanup(func() {
		if t.Failed() {
			r.mutex.Lock()
			defer r.mutex.Unlock()
			t.Logf("to repeat this scenario, set %s=%d. Its steps were:\n%s", seedsVariable, seed, strings.Join(r.trace, "\n"))
		}
	})
	return r
}

func (r *runner) runScenario() {
	for index, current := range r.steps {
		r.runStep(fmt.Sprint("step ", index), current)
	}
	objects := r.scope.requireObjects()
	r.mutex.Lock()
	r.oracle.recordRetainedObjects(objects)
	final := buildFinalStep(r.oracle.current, func(bundleName string, s spec) bool {
		return r.oracle.mayConflict(bundleName, s, objects, func(string) bool { return false })
	})
	r.mutex.Unlock()
	r.runStep("final step", final)
	r.compareWithFreshInstall(final.specs)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.t.Logf("checked %d deletions", len(r.deletedUIDs))
}

// appendTrace adds a line to the failure report. The caller holds r.mutex.
func (r *runner) appendTrace(format string, args ...any) {
	r.trace = append(r.trace, fmt.Sprintf(format, args...))
}

func (r *runner) isAgentRunning() bool { return r.agent != nil && !r.agent.isKilled.Load() }

// startAgent starts a process with a proxy of its own. The caller holds r.gate.
func (r *runner) startAgent() {
	r.agent = &interceptor{gate: &r.gate, checkDeletion: r.checkDeletion, recordDeletion: r.recordDeletion}
	r.site.API = testenv.StartProxy(r.t, r.site.Kubeconfig)
	r.site.API.SetMiddleware(r.agent.wrapHandler)
	command := r.site.AgentCommand()
	// A scenario starts several short-lived agents, which would spend much of their CPU time on garbage collection.
	command.Env = []string{"GOGC=800"}
	r.agent.process = command.Start(r.t)
}

func (r *runner) runStep(name string, current step) {
	for bundleName, s := range current.specs {
		if _, isPushed := r.artifacts[s.revision.number]; !isPushed {
			r.artifacts[s.revision.number] = r.site.Push(bundleName, buildBundleFiles(r.scope.namespace, bundleName, s.revision))
		}
	}
	if current.offline && r.isAgentRunning() {
		r.agent.killAgent()
	}
	r.suspendAgent(func() {
		r.appendTrace("%s (the agent is running: %t)", name, r.isAgentRunning())
		r.applyChanges(current)
		if !r.isAgentRunning() {
			r.startAgent()
		}
		r.agent.writesUntilKill.Store(int64(current.killAtWrite))
		r.agent.killAfterWrite.Store(current.killAfterWrite)
	})
	for !r.waitForResult(name, current.mustConverge) {
		r.suspendAgent(func() {
			r.appendTrace("  SIGKILL at write %d (the write is processed: %t)", current.killAtWrite, current.killAfterWrite)
			if !current.staysDown {
				r.startAgent()
			}
		})
		if current.staysDown {
			return
		}
	}
}

// suspendAgent calls action while no request of the agent is in progress, so that its changes arrive together.
func (r *runner) suspendAgent(action func()) {
	r.gate.Lock()
	defer r.gate.Unlock()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	action()
}

func (r *runner) applyChanges(current step) {
	r.applyForeignChanges(current)
	objects := r.scope.requireObjects()
	r.checkInventory(objects)
	r.oracle.recordStep(current.specs, objects, r.isAgentRunning())
	for _, name := range current.editOrder {
		s := current.specs[name]
		if name == current.recreatedRelease {
			r.appendTrace("  the Release %s is deleted and created again", name)
			testenv.Must(r.t, r.site.Delete(r.t.Context(), &v1alpha1.Release{Namespace: r.site.Namespace, Name: name}))
		} else if s.isEqual(r.oracle.previous[name]) {
			continue
		}
		r.appendTrace("  %s: %s", name, s)
		r.writeRelease(name, s, r.artifacts[s.revision.number])
	}
}

func (r *runner) applyForeignChanges(current step) {
	if current.foreignRelease != "" {
		r.appendTrace("  another client installs the Helm release %s", current.foreignRelease)
		r.oracle.foreign.Insert(r.scope.createForeignRelease(current.foreignRelease)...)
	}
	if current.foreignID == "" && current.replacedID == "" {
		return
	}
	objects := r.scope.requireObjects()
	for _, live := range objects {
		// The replacement would race with a deploy in progress, and with drift correction.
		owner := r.oracle.current[live.bundleName]
		if live.id == current.replacedID && owner.declaresObject(live.id) && !owner.hasOption(correctDrift) && r.oracle.histories[live.bundleName].isConverged {
			r.appendTrace("  another client deletes %s and creates it again", live)
			testenv.Must(r.t, r.site.Delete(r.t.Context(), live.content))
			r.deletedUIDs.Insert(live.uid)
			r.oracle.foreign.Insert(r.scope.createForeignObject(live.id))
		}
	}
	if current.foreignID != "" && !slices.ContainsFunc(objects, func(live object) bool { return live.id == current.foreignID }) {
		r.appendTrace("  another client creates %s", current.foreignID)
		r.oracle.foreign.Insert(r.scope.createForeignObject(current.foreignID))
	}
}

func (r *runner) writeRelease(name string, s spec, artifact v1alpha1.Artifact) {
	r.site.EditRelease(name, func(release *v1alpha1.ReleaseSpec) {
		release.Artifact = artifact
		release.Redeploy = s.redeploy
		release.Remove = s.remove
		release.Facts = &v1alpha1.Facts{Name: "edge", Labels: map[string]string{
			"minimal": strconv.FormatBool(s.facts.minimal), "empty": strconv.FormatBool(s.facts.empty), "excluded": strconv.FormatBool(s.facts.excluded),
		}}
	})
}

// checkDeletion returns the rules that a DELETE of target, which the API server has not received yet, violates.
func (r *runner) checkDeletion(target object, hasUIDPrecondition bool) error {
	var objects []object
	var listErr error
	if target.kind == "Deployment" {
		objects, listErr = r.scope.listObjects()
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.deletedUIDs.Insert(target.uid)
	err := errors.Join(listErr, r.oracle.checkDeletion(target, collectUIDs(objects)))
	if !hasUIDPrecondition {
		err = errors.Join(err, errors.New("rule 1: the request has no UID precondition"))
	}
	return err
}

func (r *runner) recordDeletion(target object, violation error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.appendTrace("  the agent deletes %s", target)
	if violation != nil {
		r.violations = append(r.violations, fmt.Errorf("the agent deleted %s: %w", target, violation))
	}
}

// checkInventory records a violation for each object that disappeared without a checked DELETE. The caller holds r.mutex.
func (r *runner) checkInventory(objects []object) {
	existing := collectUIDs(objects)
	for uid, seen := range r.expectedUIDs {
		if !existing.Has(uid) && !r.deletedUIDs.Has(uid) && (seen.id != foreignReleaseID || r.oracle.foreign.Has(uid)) {
			r.violations = append(r.violations, fmt.Errorf("%s disappeared without a DELETE request", seen))
		}
	}
	clear(r.expectedUIDs)
	for _, live := range objects {
		r.expectedUIDs[live.uid] = live
	}
}

// listOutcomes returns the outcome of each Release, or an error if one has none yet.
func (r *runner) listOutcomes() (map[string]outcome, error) {
	releases := &v1alpha1.ReleaseList{}
	testenv.Must(r.t, r.site.List(r.t.Context(), releases, client.InNamespace(r.site.Namespace)))
	outcomes := map[string]outcome{}
	for _, release := range releases.Items {
		conditions := release.Status.Conditions
		ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
		if ready == nil || ready.ObservedGeneration != release.Generation || meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionReconciling) {
			return nil, fmt.Errorf("at generation %d, bundle %s has the condition %+v", release.Generation, release.Name, ready)
		}
		outcomes[release.Name] = outcome{reason: ready.Reason, message: ready.Message, isStalled: meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionStalled)}
	}
	return outcomes, nil
}

// waitForResult waits until the agent has finished the current step, and returns true, or is killed, and returns false.
// It fails the test at the first violation.
func (r *runner) waitForResult(stepName string, mustConverge bool) (isFinished bool) {
	var outcomes map[string]outcome
	var outcomesErr error
	r.agent.hasStatusChanged.Store(true)
	testenv.WaitUntil(r.t, "the result of the "+stepName, func() error {
		r.mutex.Lock()
		hasViolations := len(r.violations) > 0
		r.mutex.Unlock()
		if hasViolations || !r.isAgentRunning() {
			return nil
		}
		if r.agent.hasStatusChanged.Swap(false) {
			outcomes, outcomesErr = r.listOutcomes()
		}
		if outcomesErr != nil {
			return outcomesErr
		}
		err := r.checkResult(outcomes, mustConverge)
		isFinished = err == nil
		return err
	})
	r.suspendAgent(func() {
		r.agent.writesUntilKill.Store(0)
		testenv.Must(r.t, errors.Join(r.violations...))
	})
	return isFinished
}

func (r *runner) checkResult(outcomes map[string]outcome, mustConverge bool) error {
	objects, err := r.scope.listObjects()
	if err != nil {
		return err
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.checkInventory(objects)
	for name, actual := range outcomes {
		if mustConverge && !actual.isConverged() {
			return fmt.Errorf("bundle %s has reason %s (%s), expected it to converge", name, actual.reason, actual.message)
		}
	}
	if err := r.oracle.checkState(outcomes, objects); err != nil {
		return fmt.Errorf("%w; the objects are %v", err, objects)
	}
	var reasons []string
	for _, name := range bundleNames {
		reasons = append(reasons, name+"="+outcomes[name].reason)
		if outcomes[name].isConverged() {
			r.oracle.recordConvergence(name, objects)
		}
	}
	r.appendTrace("  result: %s", strings.Join(reasons, " "))
	return nil
}

// compareWithFreshInstall installs specs in an empty namespace, and expects the same objects as in the scenario's, apart from the retained ones.
func (r *runner) compareWithFreshInstall(specs specSet) {
	fresh := r.scope
	fresh.namespace = freshPrefix + r.scope.namespace
	testenv.Must(r.t, r.site.Create(r.t.Context(), &corev1.Namespace{Name: fresh.namespace}))
	var freshNames []string
	for name, s := range specs {
		if !s.remove {
			freshNames = append(freshNames, freshPrefix+name)
			r.writeRelease(freshPrefix+name, s, r.site.Push(freshPrefix+name, buildBundleFiles(fresh.namespace, name, s.revision)))
		}
	}
	for _, name := range freshNames {
		r.site.WaitForReason(name, v1alpha1.ReasonDeployed)
	}
	r.agent.killAgent()

	var expected, actual []string
	for _, live := range fresh.requireObjects() {
		expected = append(expected, normalizeObject(r.t, live))
	}
	r.suspendAgent(func() {
		testenv.Must(r.t, errors.Join(r.violations...))
		for _, live := range r.scope.requireObjects() {
			if !r.oracle.isRetained(live) || slices.Contains(expected, normalizeObject(r.t, live)) {
				actual = append(actual, normalizeObject(r.t, live))
			}
		}
	})
	slices.Sort(expected)
	slices.Sort(actual)
	// A retained object with generateName can equal the one that replaced it.
	if !slices.Equal(slices.Compact(actual), expected) {
		r.t.Fatalf("the objects are\n%s\nexpected those of a fresh install:\n%s", strings.Join(actual, "\n"), strings.Join(expected, "\n"))
	}
}
