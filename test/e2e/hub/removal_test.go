package hub_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	ladingclient "lading.dev/lading/pkg/client"
	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/rollout"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
	hubenv "lading.dev/lading/test/testenv/hub"
	"lading.dev/lading/test/testenv/simulator"
)

var shopBundle = map[string]string{
	"lading.yaml": "defaultNamespace: APPS\n",
	"crd.yaml": `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: shelves.shop.example.com}
spec:
  group: shop.example.com
  scope: Namespaced
  names: {kind: Shelf, plural: shelves}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`,
	"shelf.yaml": "{apiVersion: shop.example.com/v1, kind: Shelf, metadata: {name: front}}",
	"claim.yaml": `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`,
}

func TestHubSync_HubFailuresUninstallNothing(t *testing.T) {
	hub, site := startHub(t), agentenv.New(t, getSharedCluster())
	flags := hub.EnrollCluster("edge")
	proxy := testenv.StartProxy(t, flags[1])
	flags[1] = proxy.Kubeconfig
	site.StartAgent(flags...)
	hub.Lading("deploy", site.Push("shop", shopBundle).Reference(), "--all-clusters").Run(t)
	claim := &corev1.PersistentVolumeClaim{Namespace: site.AppNamespace, Name: "data"}
	testenv.WaitUntil(t, "the claim", func() error {
		return site.Status().Patch(t.Context(), claim, client.RawPatch(types.MergePatchType, []byte(`{"status": {"phase": "Bound"}}`)))
	})
	hub.WaitForReason("shop", deployed, counts{Ready: 1})

	shelf := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "shop.example.com/v1", "kind": "Shelf"}}
	shelf.SetNamespace(site.AppNamespace)
	shelf.SetName("front")
	objects := []client.Object{&apiextensionsv1.CustomResourceDefinition{Name: "shelves.shop.example.com"}, claim, shelf}
	getUIDs := func(objects ...client.Object) (uids []types.UID) {
		for _, object := range objects {
			testenv.Must(t, site.Get(t.Context(), client.ObjectKeyFromObject(object), object))
			uids = append(uids, object.GetUID())
		}
		return uids
	}
	before := getUIDs(objects...)
	site.API.ResetRequests()

	for _, failure := range []http.HandlerFunc{
		func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "timeout", http.StatusGatewayTimeout) },
		func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "forbidden", http.StatusForbidden) },
		func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"apiVersion": "lading.dev/v1alpha1", "kind": "AssignmentList", "metadata": {"resourceVersion": "1"}, "items": []}`)
		},
	} {
		site.Agent.Kill()
		proxy.SetMiddleware(func(http.Handler) http.Handler { return failure })
		proxy.ResetRequests()
		site.StartAgent(flags...)
		waitForRequests(t, proxy, 2)
		site.WaitForReason("shop", deployed)
	}
	site.Agent.Kill()
	proxy.SetMiddleware(nil)
	site.StartAgent(flags...)
	testenv.Must(t, hub.Delete(t.Context(), hub.WaitForReason("shop", deployed)))
	hub.WaitForPlacement("shop", "edge", func(p *status.Placement) bool { return p.State == rollout.Orphaned })
	hub.WaitForHeartbeats("edge", 2)
	deletes := slices.DeleteFunc(site.API.Requests(), func(r testenv.Request) bool { return r.Method != http.MethodDelete })
	if after := getUIDs(objects...); len(deletes) > 0 || !slices.Equal(before, after) {
		t.Fatalf("the agent deleted %v, and the UIDs went from %v to %v", deletes, before, after)
	}

	hubenv.ExpectContains(t, hub.Lading("status").Run(t), "Orphaned", "lading remove shop")
	hub.Lading("remove", "shop", "--yes", "--wait").Run(t)
	if err := site.Get(t.Context(), client.ObjectKeyFromObject(shelf), shelf); !apierrors.IsNotFound(err) {
		t.Fatalf("the custom object is left: %v", err)
	}
	if kept := getUIDs(objects[:2]...); !slices.Equal(kept, before[:2]) || claim.DeletionTimestamp != nil {
		t.Fatal("the CRD or the claim did not outlive the removal")
	}
	testenv.WaitUntil(t, "the Release to go", func() error {
		if err := site.Get(t.Context(), client.ObjectKey{Namespace: site.Namespace, Name: "shop"}, &v1alpha1.Release{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("get the Release: %w", err)
		}
		return nil
	})
}

func waitForRequests(t *testing.T, proxy *testenv.Proxy, count int) {
	t.Helper()
	testenv.WaitUntil(t, "the hub sync's requests", func() error {
		if made := len(proxy.Requests()); made < count {
			return fmt.Errorf("%d requests so far", made)
		}
		return nil
	})
}

// deployWithRemoveUntargeted deploys a bundle with removeUntargeted, the case in which a missing object could do the most damage.
func deployWithRemoveUntargeted(t *testing.T, hub *hubenv.Hub) {
	group := &v1alpha1.ClusterGroup{Namespace: hub.Namespace, Name: "edge"}
	group.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"group": "edge"}}
	testenv.Must(t, hub.Create(t.Context(), group))
	options := ladingclient.DeployOptions{Targets: []v1alpha1.Target{{ClusterGroup: "edge"}}, RemoveUntargeted: new(true)}
	_, err := ladingclient.Deploy(t.Context(), hub, hub.Namespace, []ladingclient.Artifact{hubenv.NewArtifact(t, "web", "v1", "")}, options)
	testenv.Must(t, err)
	hub.WaitForReason("web", deployed)
}

func expectUntouched(t *testing.T, cluster *simulator.Cluster) {
	t.Helper()
	if release := cluster.GetRelease("web"); release == nil || release.Generation != 1 {
		t.Fatalf("the Release on %s is now %+v", cluster.Name, release)
	}
}

func TestHub_DeletedObjectsAndCRDsUninstallNothing(t *testing.T) {
	t.Parallel()
	hub := hubenv.New(t, testenv.StartCluster(t)).Start("--offline-after", "1m")
	proxy := testenv.StartProxy(t, hub.Kubeconfig)
	start := func() *simulator.Cluster {
		fleet := hub.AddOfflineClusters("edge", 1)
		fleet[0].Hub, fleet[0].Heartbeat = &rest.Config{Host: "http://" + proxy.Host, QPS: -1}, 100*time.Millisecond
		fleet.Connect(t, hub.Cluster)
		deployWithRemoveUntargeted(t, hub)
		return fleet[0]
	}

	edge := start()
	for _, kind := range []client.Object{&v1alpha1.ClusterGroup{}, &v1alpha1.Cluster{}, &v1alpha1.Bundle{}, &v1alpha1.Assignment{}, &v1alpha1.Report{}} {
		testenv.Must(t, hub.DeleteAllOf(t.Context(), kind, client.InNamespace(hub.Namespace)))
		proxy.ResetRequests()
		waitForRequests(t, proxy, 4)
		expectUntouched(t, edge)
	}
	edge.Disconnect()

	edge = start()
	for _, plural := range []string{"clustergroups", "clusters", "assignments", "bundles", "reports"} {
		testenv.Must(t, hub.Delete(t.Context(), &apiextensionsv1.CustomResourceDefinition{Name: plural + ".lading.dev"}))
	}
	waitForOutput(t, hub.Controller, "lacks Lading's CRDs")
	testenv.Must(t, testenv.CheckContains(hub.Lading("doctor").RunUnchecked(t).Stdout, "lacks its CRDs"))
	proxy.ResetRequests()
	waitForRequests(t, proxy, 4)
	expectUntouched(t, edge)
}

func TestOrphans_AreRemovedOnlyOnRequest(t *testing.T) {
	hub := startHub(t)
	fleet := hub.AddOnlineClusters("edge", 3)
	options := ladingclient.DeployOptions{Targets: []v1alpha1.Target{{ClusterSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"group": "edge"}}}}}
	_, err := ladingclient.Deploy(t.Context(), hub, hub.Namespace, []ladingclient.Artifact{hubenv.NewArtifact(t, "web", "v1", "")}, options)
	testenv.Must(t, err)
	hub.WaitForReason("web", deployed, counts{Ready: 3})

	hub.SetClusterLabel(fleet[0].Name, "group", "retired")
	testenv.Must(t, hub.Delete(t.Context(), &v1alpha1.Cluster{Namespace: hub.Namespace, Name: fleet[1].Name}))
	hub.WaitForReason("web", deployed, counts{Ready: 1, Orphaned: 2})
	hub.WaitForHeartbeats(fleet[0].Name, 1)
	hubenv.ExpectContains(t, hub.Lading("status").Run(t), "lading remove web --orphans")
	expectUntouched(t, fleet[0])
	expectUntouched(t, fleet[1])

	if output := hub.Lading("remove", "web", "--orphans", "--yes", "--wait").RunUnchecked(t); output.ExitCode != 0 || strings.Contains(output.Stderr, fleet[2].Name) {
		t.Fatalf("%+v", output)
	}
	hub.WaitForReason("web", deployed, counts{Ready: 1})
	for _, cluster := range fleet[:2] {
		if release := cluster.GetRelease("web"); release != nil && !release.Spec.Remove {
			t.Errorf("%s still runs the bundle", cluster.Name)
		}
	}
	expectUntouched(t, fleet[2])
}

func TestRemoval_ReachesAnOfflineClusterAfterTheBundleIsDeleted(t *testing.T) {
	hub := startHub(t)
	fleet := hub.AddOnlineClusters("edge", 2)
	hub.Deploy("web", "v1", "")
	hub.WaitForReason("web", deployed, counts{Ready: 2})
	fleet[1].Disconnect()
	hub.Lading("remove", "web", "--yes", "--wait").Run(t)
	testenv.Must(t, hub.Delete(t.Context(), hub.WaitForReason("web", v1alpha1.BundleRemoving, counts{Offline: 1})))
	fleet[1].Connect(t)
	testenv.WaitUntil(t, "the removal", func() error {
		if release, view := fleet[1].GetRelease("web"), hub.ReadView(); release != nil || len(view.Bundles) > 0 {
			return fmt.Errorf("the Release is %+v, and the hub shows %d bundles", release, len(view.Bundles))
		}
		return nil
	})
}

func TestHubSync_IgnoresALocalReleaseUntilItIsLabeled(t *testing.T) {
	hub, site := startHub(t, "--offline-after", "1m"), agentenv.New(t, getSharedCluster())
	site.StartAgent(hub.EnrollCluster("edge")...)
	site.Deploy("web", settingsBundle("mine"))
	hub.Lading("deploy", site.Push("web", settingsBundle("theirs")).Reference(), "--all-clusters").Run(t)
	hubenv.ExpectContains(t, hub.WaitForReason("web", v1alpha1.BundleFailed).Status.Conditions[0].Message, v1alpha1.ReasonLocalRelease, v1alpha1.HubManagedLabel)
	local := waitForSettings(t, site, "mine")

	release := &v1alpha1.Release{Namespace: site.Namespace, Name: "web"}
	testenv.Must(t, site.Patch(t.Context(), release, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"labels": {"lading.dev/linked": "true"}}}`))))
	hub.WaitForReason("web", deployed)
	if fromHub := waitForSettings(t, site, "theirs"); fromHub.UID != local.UID {
		t.Fatal("the ConfigMap was replaced")
	}
}
