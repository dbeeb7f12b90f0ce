package agent_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/test/testenv"
)

// openWindow is a site policy whose window is always open.
const openWindow = "windows: '[{cron: 0 0 * * *, duration: 48h}]'"

// formatClosedWindow returns a site policy whose window opens in about 12 hours.
func formatClosedWindow() string {
	return fmt.Sprintf("windows: '[{cron: 0 %d * * *, duration: 1h}]'", (time.Now().UTC().Hour()+12)%24)
}

// waitForPrePull returns the only DaemonSet in AppNamespace.
func (s site) waitForPrePull() appsv1.DaemonSet {
	s.t.Helper()
	var list appsv1.DaemonSetList
	testenv.WaitUntil(s.t, "one DaemonSet", func() error {
		if err := s.List(s.t.Context(), &list, client.InNamespace(s.AppNamespace)); err != nil || len(list.Items) != 1 {
			return errors.Join(err, fmt.Errorf("there are %d", len(list.Items)))
		}
		return nil
	})
	return list.Items[0]
}

func TestPrePull_ChangesNothingUntilTheNodesHaveTheImages(t *testing.T) {
	s := startSite(t)
	s.addTenant()
	s.SimulateWorkloads(t, s.AppNamespace)
	const options = correctDrift + "serviceAccount: tenant\nprePullImages: true\nprogressDeadlineSeconds: 3\nallowPlainSecrets: true"
	s.deployAndWait("web", rawBundle(options, deployment("web", "1"), configMap("config", "1")))
	newBundle := func(tag string) map[string]string {
		return rawBundle(options, configMap("config", tag),
			strings.Replace(deployment("web", "1"), "app:1", "app:"+tag, 1)+"      serviceAccountName: web\n      nodeSelector: {pool: a}\n      tolerations: [{operator: Exists}]\n",
			"{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}, imagePullSecrets: [{name: registry}]}",
			"{apiVersion: v1, kind: Secret, metadata: {name: registry}, type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: '{}'}}")
	}
	s.Deploy("web", newBundle("2"))
	s.WaitForReason("web", v1alpha1.ReasonPrePulling)
	superseded := s.waitForPrePull()
	s.Agent.Kill()
	s.Deploy("web", newBundle("3"))
	s.StartAgent()
	s.WaitForReason("web", v1alpha1.ReasonPrePullFailed, "lacks pods")
	s.expectGone("DaemonSet/"+superseded.Name, "Secret/"+superseded.Spec.Template.Spec.ImagePullSecrets[0].Name)

	daemonSet := s.waitForPrePull()
	id := "DaemonSet/" + daemonSet.Name
	podSpec := daemonSet.Spec.Template.Spec
	if podSpec.NodeSelector["pool"] != "a" || len(podSpec.Tolerations) != 1 || podSpec.Containers[0].Image != "example.com/app:3" {
		t.Errorf("the pod spec is %+v, expected the Deployment's node selector, tolerations and image", podSpec)
	}
	secretID := "Secret/" + podSpec.ImagePullSecrets[0].Name
	s.expectField(secretID, "type", "kubernetes.io/dockerconfigjson")
	for name, isReady := range map[string]corev1.ConditionStatus{"up": corev1.ConditionTrue, "down": corev1.ConditionUnknown} {
		node := &corev1.Node{Name: s.AppNamespace + name}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: isReady}}
		testenv.Must(t, s.Create(t.Context(), node))
		s.createPod(name, "lading.dev/pre-pull-daemon-set: "+daemonSet.Name, id, daemonSet.Name, "nodeName: "+node.Name)
	}
	s.patchStatus(id, "{observedGeneration: 1, desiredNumberScheduled: 2, currentNumberScheduled: 2}")
	s.patchStatus("Pod/up", "{containerStatuses: [{name: image-0, image: 'example.com/app:3', state: {waiting: {reason: ErrImagePull, message: 'dial tcp: i/o timeout'}}}]}")
	s.WaitForReason("web", v1alpha1.ReasonPrePullFailed, "cannot pull example.com/app:3 (registry unreachable)")
	s.patchObject("ConfigMap/config", "data: {value: edited}")
	s.waitForField("ConfigMap/config", "data.value", "1")
	s.expectRevisions("web", "1:deployed")

	s.patchStatus("Pod/up", "{containerStatuses: [{name: image-0, image: 'example.com/app:3', state: {waiting: {reason: CreateContainerConfigError}}}]}")
	s.WaitForReason("web", v1alpha1.ReasonDeployed)
	s.expectField("ConfigMap/config", "data.value", "3")
	s.expectGone(id, secretID)
}

func TestPrePull_ChangesNoMemberUntilTheNodesHaveTheImagesOfAll(t *testing.T) {
	s := startSite(t)
	s.SimulateWorkloads(t, s.AppNamespace)
	const options = "prePullImages: true\nprogressDeadlineSeconds: 2\n"
	deployApplication := func(tag string) {
		s.SetArtifact("shop", s.PushApplication("shop", false, members{
			"schema": rawBundle(options, configMap("schema", tag)),
			"web":    rawBundle(options+"dependsOn: [{name: schema}]", strings.Replace(deployment("web", "1"), "app:1", "app:"+tag, 1)),
			"other":  rawBundle("", configMap("other", tag)),
		}))
	}
	deployApplication("1")
	s.WaitForReason("shop", v1alpha1.ReasonDeployed)
	deployApplication("2")
	s.WaitForReason("shop", v1alpha1.ReasonPrePullFailed, "member web")
	s.WaitForReason("schema", v1alpha1.ReasonPrePulling, "of the other members")
	s.waitForField("ConfigMap/other", "data.value", "2")
	s.restartAgent()
	s.expectRevisions("schema", "1:deployed")

	name := s.waitForPrePull().Name
	s.createPod("pull", "lading.dev/pre-pull-daemon-set: "+name, "DaemonSet/"+name, name, "")
	s.patchStatus("DaemonSet/"+name, "{observedGeneration: 1, desiredNumberScheduled: 1, currentNumberScheduled: 1}")
	s.expectField("ConfigMap/schema", "data.value", "1")
	s.patchStatus("Pod/pull", "{containerStatuses: [{name: image-0, image: 'example.com/app:2', imageID: pulled}]}")
	s.WaitForReason("shop", v1alpha1.ReasonDeployed)
	s.expectField("ConfigMap/schema", "data.value", "2")
	s.expectGone("DaemonSet/" + name)
}

func TestSitePolicy_HoldsUpdatesAndRemovalsButNotDriftRepair(t *testing.T) {
	s := startSite(t)
	s.deployAndWait("web", rawBundle(correctDrift, configMap("config", "1"), configMap("moved", "1")))
	s.deployAndWait("old", rawBundle("", configMap("old", "1")))
	s.Deploy("broken", rawBundle("", deployment("broken", "1")))
	s.WaitForReason("broken", v1alpha1.ReasonProgressing)
	moved := s.getUIDs("ConfigMap/moved")

	s.setSitePolicy("hold: stocktaking")
	s.restartAgent()
	s.Deploy("web", rawBundle(correctDrift, configMap("config", "2")))
	s.Deploy("new", rawBundle("", configMap("moved", "2")))
	s.Deploy("broken", rawBundle("", configMap("fixed", "1")))
	s.EditRelease("old", func(spec *v1alpha1.ReleaseSpec) { spec.Remove = true })
	for _, name := range []string{"web", "new", "broken", "old"} {
		s.WaitForReason(name, v1alpha1.ReasonHeldBySite, "the site holds updates: stocktaking")
	}
	s.patchObject("ConfigMap/config", "data: {value: edited}")
	s.waitForField("ConfigMap/config", "data.value", "1")

	s.setSitePolicy("hold: null, windows: '[{cron: nightly, duration: 1h}]'")
	s.WaitForReason("web", v1alpha1.ReasonHeldBySite, "is invalid", "five fields")
	s.setSitePolicy(formatClosedWindow())
	s.WaitForReason("web", v1alpha1.ReasonHeldBySite, "the site's next window opens at")
	// A window does not delay the replacement of a revision that has never been healthy.
	s.WaitForReason("broken", v1alpha1.ReasonDeployed)
	s.expectField("ConfigMap/old", "data.value", "1")

	s.setSitePolicy(openWindow)
	s.WaitForReason("web", v1alpha1.ReasonDeployed)
	s.WaitForReason("new", v1alpha1.ReasonDeployed)
	s.WaitForReason("old", v1alpha1.ReasonRemoved)
	if actual := s.getUIDs("ConfigMap/moved"); actual != moved {
		t.Error("an object that moved between two held bundles was created again")
	}
}

func TestSitePolicy_LetsAnApplicationFinishAfterItsWindow(t *testing.T) {
	s := newSite(t)
	s.setSitePolicy(formatClosedWindow())
	s.StartAgent()
	s.SetArtifact("shop", s.PushApplication("shop", false, members{
		"api": rawBundle("", deployment("api", "1")),
		"db":  rawBundle("", deployment("db", "1")),
		"web": rawBundle("dependsOn: [{name: db}]", configMap("config", "1")),
	}))
	s.WaitForReason("shop", v1alpha1.ReasonHeldBySite, "the site's next window opens at")
	s.setSitePolicy(openWindow)
	s.createPod("db-abc-xyz", "app: db, pod-template-hash: abc", "Deployment/db", "db-abc", "")
	s.setSitePolicy(formatClosedWindow())
	s.setContainerStatus("db-abc-xyz", "state: {waiting: {reason: CreateContainerConfigError, message: secret db not found}}")
	s.WaitForReason("shop", v1alpha1.ReasonProgressing, "member db", "container main: CreateContainerConfigError • secret db not found")
	s.patchStatus("Deployment/api", rolledOutStatus)
	s.patchStatus("Deployment/db", rolledOutStatus)
	s.WaitForReason("shop", v1alpha1.ReasonDeployed)
}
