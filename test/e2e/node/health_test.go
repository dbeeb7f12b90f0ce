//go:build node

package node

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/packaging/image"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/test/testenv"
)

// podSpecFormat takes an image and a command. It meets the restricted Pod Security Standard.
const podSpecFormat = `terminationGracePeriodSeconds: 0, containers: [{name: main, image: %q, command: [busybox, sh, -c, %q],
  securityContext: {runAsNonRoot: true, runAsUser: 1000, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}}]`

func formatDeployment(image, command string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {strategy: {type: Recreate},
  selector: {matchLabels: &labels {app.kubernetes.io/name: web}}, template: {metadata: {labels: *labels}, spec: {`+podSpecFormat+`}}}}`, image, command)
}

// deployChart deploys a chart of objects as the bundle name, into a restricted namespace of that name.
func (s site) deployChart(t *testing.T, name, options string, objects ...string) {
	t.Helper()
	s.deploy(t, testenv.WriteTree(t, map[string]string{
		"lading.yaml":            fmt.Sprintf("name: %[1]s\ndefaultNamespace: %[1]s\nnamespaceLabels: {pod-security.kubernetes.io/enforce: restricted}\n%s", name, options),
		"Chart.yaml":             "{apiVersion: v2, name: app, version: 1.0.0}",
		"templates/objects.yaml": strings.Join(objects, "\n---\n"),
	}))
}

// waitForStatus waits until lading status for the bundle name contains texts, and returns its output.
func (s site) waitForStatus(t *testing.T, name string, texts ...string) (output string) {
	t.Helper()
	testenv.WaitUntil(t, fmt.Sprintf("the status of %s to contain %q", name, texts), func() error {
		output = testenv.Command{Args: []string{"status", name, "-n", hubNamespace}, Env: []string{"KUBECONFIG=" + s.Kubeconfig}}.Run(t)
		return testenv.CheckContains(output, texts...)
	})
	t.Log(output)
	return output
}

func (s site) explainFailures(t *testing.T) {
	s.deployChart(t, "crash", "", formatDeployment(s.busybox, "echo no database; exit 3"))
	s.deployChart(t, "missing", "", formatDeployment(registry+"/missing:1", "true"))
	testPod := fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: smoke, annotations: {helm.sh/hook: test}}, spec: {restartPolicy: Never, "+podSpecFormat+"}}",
		s.busybox, "exit 7")
	s.deployChart(t, "tested", "helm: {test: true}", formatDeployment(s.busybox, "exec busybox sleep infinity"), testPod)

	crash := s.waitForStatus(t, "crash", "Deployment crash/web: container main: CrashLoopBackOff: exit code 3 (Error)", "restarted at least")
	if strings.Contains(crash, "no database") {
		t.Error("a log line has left a cluster that has not opted in")
	}
	if actual := strings.Count(crash, "exit code 3"); actual != 1 {
		t.Errorf("the status has the cause %d times, expected once", actual)
	}
	s.waitForStatus(t, "missing", "container main: ImagePullBackOff: cannot pull "+registry+"/missing:1 (not found)")
	s.waitForStatus(t, "tested", "TestFailed on 1 cluster", "test hook Pod smoke", "container main: exit code 7 (Error)")

	policy := &corev1.ConfigMap{Namespace: agentNamespace, Name: v1alpha1.SitePolicyName, Data: map[string]string{"reportLogs": "true"}}
	testenv.Must(t, s.Create(t.Context(), policy))
	s.waitForStatus(t, "crash", "log: no database")
	testenv.Must(t, s.Delete(t.Context(), policy))
	for _, name := range []string{"crash", "missing", "tested"} {
		s.run(t, "", "remove", name, "-n", hubNamespace, "--yes")
	}
}

func (s site) prePullApplication(t *testing.T) {
	deployApplication := func(version, webImage, webCommand string) {
		const options = "name: %[1]s\ndefaultNamespace: %[1]s\nprePullImages: true\nprogressDeadlineSeconds: 20\n"
		dir := testenv.WriteTree(t, map[string]string{
			"back/lading.yaml":  fmt.Sprintf(options, "back"),
			"back/web.yaml":     formatDeployment(s.busybox, "exec busybox sleep infinity # "+version),
			"front/lading.yaml": fmt.Sprintf(options, "front") + "dependsOn: [{name: back}]",
			"front/web.yaml":    formatDeployment(webImage, webCommand),
		})
		ref := s.key.Push(t, dir, registry+"/bundles", "--plain-http", "--application", "store")
		s.run(t, "", "deploy", ref, "-n", hubNamespace, "--all-clusters", "--plain-http")
	}
	deployApplication("1", s.busybox, "exit 4")
	s.waitForStatus(t, "store", "member front", "Deployment front/web: container main: CrashLoopBackOff: exit code 4 (Error)")
	old := s.listPods(t, "back", "web")

	deployApplication("2", registry+"/missing:2", "true")
	s.waitForStatus(t, "store", "PrePullFailed on 1 cluster", "member front", "cannot pull "+registry+"/missing:2 (not found)")
	if actual := s.listPods(t, "back", "web"); len(actual) != 1 || actual[0].UID != old[0].UID || describePod(actual[0]) != s.busybox {
		t.Fatalf("the pod of the member back was %s and is now %+v", old[0].UID, actual)
	}
	deployApplication("3", s.busybox, "exec busybox sleep infinity")
	s.waitForStatus(t, "store", "1 of 1 online cluster ready")
}

func (s site) prePullImages(t *testing.T) {
	const options = "prePullImages: true\nprogressDeadlineSeconds: 20\nrolloutStrategy: {onFailure: Continue}"
	const command = "exec busybox sleep infinity"
	s.deployChart(t, "slow", options, formatDeployment(s.busybox, command))
	s.waitForStatus(t, "slow", "1 of 1 online cluster ready")
	old := s.listPods(t, "slow", "web")

	policy := &corev1.ConfigMap{Namespace: agentNamespace, Name: v1alpha1.SitePolicyName, Data: map[string]string{"hold": "stocktaking"}}
	testenv.Must(t, s.Create(t.Context(), policy))
	s.deployChart(t, "slow", options, formatDeployment(registry+"/late:1", command))
	s.waitForStatus(t, "slow", "Waiting", "HeldBySite: the site holds updates: stocktaking")
	testenv.Must(t, s.Delete(t.Context(), policy))

	s.waitForStatus(t, "slow", "PrePullFailed on 1 cluster", "cannot pull "+registry+"/late:1 (not found)")
	if actual := s.listPods(t, "slow", "web"); len(actual) != 1 || actual[0].UID != old[0].UID || describePod(actual[0]) != s.busybox {
		t.Fatalf("the pod was %s and is now %+v", old[0].UID, actual)
	}
	late := pushImage(t, "late", image.Program{File: findProgram(t, "busybox"), Name: "busybox"})
	s.waitForStatus(t, "slow", "1 of 1 online cluster ready")
	var daemonSets appsv1.DaemonSetList
	testenv.Must(t, s.List(t.Context(), &daemonSets, client.InNamespace("slow")))
	if actual := s.listPods(t, "slow", "web"); len(actual) != 1 || describePod(actual[0]) != late || len(daemonSets.Items) > 0 {
		t.Errorf("the pods are %+v, and %d DaemonSets are left", actual, len(daemonSets.Items))
	}
}
