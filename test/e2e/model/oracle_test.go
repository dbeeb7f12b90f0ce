package model_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// bundleHistory is what the oracle knows about the past of one bundle.
type bundleHistory struct {
	// installed holds each spec that can be the installed one. There are several after a kill at an unknown point.
	installed []spec
	// failed holds the specs that have failed by construction since the bundle last converged.
	failed []spec
	// isInstalled is true if the bundle was seen deployed, and no uninstall has been requested since.
	isInstalled bool
	// isConverged is true if the current spec was seen deployed or uninstalled.
	isConverged bool
	// mayBeRetrying is true if the agent can still be retrying the previous step's spec, which had not converged.
	mayBeRetrying bool
	// preexisting holds, for each revision number, the UIDs that existed before that revision.
	preexisting map[int]sets.Set[types.UID]
	// deployed holds the UIDs that existed whenever the bundle converged.
	deployed sets.Set[types.UID]
	// finalizing holds the custom resources that the current uninstall has deleted.
	finalizing sets.Set[types.UID]
	// isOperatorDeleted is true if the current uninstall has deleted the operator.
	isOperatorDeleted bool
}

// oracle decides whether a deletion follows the deletion rules. It does no I/O. Where a kill or a retry leaves the
// agent's state unknown, it accepts a deletion that is correct in any possible state.
type oracle struct {
	current, previous specSet
	histories         map[string]*bundleHistory
	// foreign holds the objects that another client created, and that no revision has had permission to adopt.
	foreign sets.Set[types.UID]
	// retained holds the objects that the rules allow to outlive their declaration.
	retained sets.Set[types.UID]
}

func newOracle() *oracle {
	o := &oracle{histories: map[string]*bundleHistory{}, foreign: sets.New[types.UID](), retained: sets.New[types.UID]()}
	for _, name := range bundleNames {
		o.histories[name] = &bundleHistory{preexisting: map[int]sets.Set[types.UID]{}, finalizing: sets.New[types.UID]()}
	}
	return o
}

// recordStep makes specs the desired state. objects are the live objects before the agent sees it.
func (o *oracle) recordStep(specs specSet, objects []object, isAgentRunning bool) {
	o.recordRetainedObjects(objects)
	o.previous, o.current = o.current, specs
	for name, s := range specs {
		history := o.histories[name]
		previous, hasPrevious := o.previous[name]
		history.mayBeRetrying = hasPrevious && isAgentRunning && !history.isConverged
		if hasPrevious && !history.isConverged && !previous.isUninstall() && (!previous.isFailing() || !history.isInstalled) {
			history.installed = append(history.installed, previous)
		}
		if previous.isFailing() {
			history.failed = append(history.failed, previous)
		}
		if hasPrevious && previous.isUninstall() {
			history.isInstalled = false
		}
		if !s.isEqual(previous) {
			history.isConverged = false
			history.isOperatorDeleted = false
			history.finalizing.Clear()
		}
		if history.preexisting[s.revision.number] == nil {
			history.preexisting[s.revision.number] = collectUIDs(objects)
		}
		for _, live := range objects {
			isSameRelease := live.id == foreignReleaseID && live.releaseName == s.revision.releaseName
			if s.hasOption(takeOwnership) && !s.isUninstall() && (s.declaresObject(live.id) || isSameRelease) {
				o.foreign.Delete(live.uid)
			}
		}
	}
}

// recordConvergence records that the current spec of bundleName is deployed or uninstalled.
func (o *oracle) recordConvergence(bundleName string, objects []object) {
	o.recordRetainedObjects(objects)
	s, history := o.current[bundleName], o.histories[bundleName]
	history.isConverged = true
	history.isInstalled = !s.isUninstall()
	history.installed = nil
	history.failed = nil
	history.deployed = history.deployed.Union(collectUIDs(objects))
	if history.isInstalled {
		history.installed = []spec{s}
	}
	for _, live := range objects {
		if s.declaresObject(live.id) && live.id != generatedID {
			o.retained.Delete(live.uid)
		}
	}
}

func (o *oracle) recordRetainedObjects(objects []object) {
	for _, live := range objects {
		history, isOwned := o.histories[live.bundleName]
		if !isOwned {
			continue
		}
		isProtected := live.id == keptID || !canDeleteKind(live.kind, spec{})
		s := o.current[live.bundleName]
		isKept := isUninstalledBy(s, live) && slices.ContainsFunc(history.installed, func(s spec) bool { return s.hasOption(keepResources) })
		// A revision with doNotDeploy can also set keepResources itself.
		isKept = isKept || !s.remove && s.isExcluded() && s.hasOption(keepResources)
		if isKept || isProtected && findDeclaringBundle(o.current, live.id) == "" || history.isPendingTransfer(s, live) {
			o.retained.Insert(live.uid)
		}
	}
}

// isUninstalledBy reports whether s uninstalls the Helm release of live, by a removal or by a rename that leaves live behind.
func isUninstalledBy(s spec, live object) bool {
	isLeftBehind := !s.declaresObject(live.id) || live.id == generatedID
	return s.isUninstall() || live.releaseName != s.revision.releaseName && isLeftBehind
}

// isPendingTransfer reports whether live was transferred to s, which is not deployed. If s never starts, no record lists live.
func (h *bundleHistory) isPendingTransfer(s spec, live object) bool {
	isRecorded := h.isInstalled && h.installed[0].declaresObject(live.id)
	return !h.isConverged && !isRecorded && live.id != generatedID && s.declaresObject(live.id) && h.preexisting[s.revision.number].Has(live.uid)
}

// findDeclaringBundle returns the name of the bundle in specs that declares the object id, or "".
func findDeclaringBundle(specs specSet, id string) string {
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		if specs[name].declaresObject(id) {
			return name
		}
	}
	return ""
}

// canDeleteKind reports whether the options of s allow the deletion of an object of kind.
func canDeleteKind(kind string, s spec) bool {
	switch kind {
	case "Namespace":
		return false
	case "CustomResourceDefinition":
		return s.hasOption(deleteCRDResources)
	case "PersistentVolumeClaim", "PersistentVolume":
		return s.hasOption(deleteVolumeClaims)
	}
	return true
}

// checkDeletion returns the rule that the deletion of target violates, or nil. existing holds the UIDs of the live objects.
func (o *oracle) checkDeletion(target object, existing sets.Set[types.UID]) error {
	// A release that may take over the immutable object cannot update it, so it replaces the object under its previous owner.
	successor := findDeclaringBundle(o.current, immutableID)
	if target.id == immutableID && isForcedReplacement(o.current[successor], target) && (target.bundleName != "" || o.current[successor].hasOption(takeOwnership)) {
		target.bundleName = successor
	}
	history, isOwned := o.histories[target.bundleName]
	switch {
	case o.foreign.Has(target.uid) && target.id == foreignReleaseID:
		return errors.New("rule 8: it belongs to a Helm release of another chart")
	case o.foreign.Has(target.uid) || !isOwned:
		return errors.New("rule 1: no release created or adopted it")
	case target.id == foreignReleaseID && target.kind == "Secret":
		// The record of an adopted release is subject to helm.maxHistory.
		return nil
	case target.id == keptID:
		return errors.New("it has the resource policy keep")
	}
	if history.mayBeRetrying && checkDeletionForSpecs(o.previous, history, target) == nil {
		return nil
	}
	if err := checkDeletionForSpecs(o.current, history, target); err != nil {
		return err
	}
	if o.current[target.bundleName].isUninstall() {
		return history.checkUninstallOrder(target, existing)
	}
	return nil
}

func checkDeletionForSpecs(specs specSet, history *bundleHistory, target object) error {
	s := specs[target.bundleName]
	declaringBundle := findDeclaringBundle(specs, target.id)
	// An object with generateName has no name by which another bundle could declare it.
	if declaringBundle != "" && declaringBundle != target.bundleName && target.id != generatedID {
		return fmt.Errorf("rule 5: bundle %s now declares it", declaringBundle)
	}
	if s.isUninstall() {
		return history.checkUninstall(s, target)
	}
	// Nothing can refer to a generated object of an attempt that did not finish, so any later attempt may delete it.
	if target.id == generatedID && !history.deployed.Has(target.uid) {
		return nil
	}
	if s.isEmptyRender() {
		return errors.New("rule 2: the render is empty")
	}
	isInRevision := s.declaresObject(target.id) || target.id == unhealthyID && s.revision.failure == neverHealthy
	isCreatedByRevision := !history.preexisting[s.revision.number].Has(target.uid)
	if isInRevision && isCreatedByRevision && s.isFailing() && s.hasOption(atomicUpgrade) {
		return checkKind(target, s)
	}
	// A rename uninstalls the previous Helm release by that release's options.
	if err := checkKind(target, s); err != nil && (!isUninstalledBy(s, target) || history.checkUninstall(s, target) != nil) {
		return err
	}
	isGuarded := slices.Contains([]string{"StatefulSet", "Secret", "Widget"}, target.kind)
	if isGuarded && history.isUnconfirmedFactsChange(s) {
		return errors.New("rule 3: only the facts changed")
	}
	if isInRevision {
		return checkReplacement(s, target, isCreatedByRevision)
	}
	waitsForHealth := s.hasOption(waitForHealth) || s.hasOption(atomicUpgrade) || s.revision.failure == neverHealthy
	if s.isFailing() && s.revision.failure != postHookFailure && (waitsForHealth || s.revision.failure == templateFailure) {
		return errors.New("rule 6: the revision that drops it has never been healthy")
	}
	return nil
}

func checkKind(target object, s spec) error {
	if !canDeleteKind(target.kind, s) {
		return fmt.Errorf("rule 4: the options do not allow the deletion of a %s", target.kind)
	}
	return nil
}

func isForcedReplacement(s spec, target object) bool {
	return target.id == immutableID && s.hasOption(force) && target.value != s.renderValues()[immutableID]
}

// checkReplacement checks the deletion of an object that s still declares.
func checkReplacement(s spec, target object, isCreatedByRevision bool) error {
	// A revision with the immutable object can fail, and be undone, without a failure by construction.
	isUndo := isCreatedByRevision && s.hasOption(atomicUpgrade) && s.declaresObject(immutableID) && !s.hasOption(force)
	if isForcedReplacement(s, target) || isUndo || target.id == generatedID {
		return nil
	}
	return errors.New("rule 1: its release still declares it, and this is neither a forced replacement nor the undo of its creation")
}

// hasSameDigest reports whether installed differs from s in nothing but the facts.
func hasSameDigest(installed, s spec) bool {
	return installed.revision.number == s.revision.number && installed.redeploy == s.redeploy
}

// isUnconfirmedFactsChange reports whether rule 3 applies to s, whichever spec is installed.
func (h *bundleHistory) isUnconfirmedFactsChange(s spec) bool {
	isNew := slices.ContainsFunc(h.installed, func(installed spec) bool { return !hasSameDigest(installed, s) })
	return h.isInstalled && !isNew && !s.hasOption(pruneOnFactsChange)
}

func (h *bundleHistory) checkUninstall(s spec, target object) error {
	if !s.remove && h.isUnconfirmedFactsChange(s) {
		return errors.New("rule 3: a change of the facts uninstalls the release")
	}
	if len(h.installed) == 0 {
		return errors.New("rule 1: the bundle has installed nothing since its last uninstall")
	}
	var err error
	for _, installed := range h.installed {
		err = checkKind(target, installed)
		if installed.hasOption(keepResources) {
			err = errors.New("rule 7: the installed revision sets keepResources")
		}
		if err == nil {
			break
		}
	}
	return err
}

func (h *bundleHistory) checkUninstallOrder(target object, existing sets.Set[types.UID]) error {
	switch target.kind {
	case "Widget":
		h.finalizing.Insert(target.uid)
		if h.isOperatorDeleted {
			return errors.New("rule 7: the custom resource is deleted after its operator")
		}
	case "Deployment":
		h.isOperatorDeleted = true
		if existing.HasAny(h.finalizing.UnsortedList()...) {
			return errors.New("rule 7: the operator is deleted before the finalizer of its custom resource has finished")
		}
	}
	return nil
}
