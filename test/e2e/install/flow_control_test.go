package install

import (
	"fmt"
	"net/http"
	"testing"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/test/testenv"
)

// expectFlowControl checks the priority levels of requests to cluster, which has the hub's chart in its default namespace.
func expectFlowControl(t *testing.T, cluster *testenv.Cluster) {
	const (
		controller = "system:serviceaccount:default:lading-controller"
		agent      = "system:serviceaccount:default:lading-cluster-edge"
		objects    = "/apis/lading.dev/v1alpha1/namespaces/default/"
		lease      = "/apis/coordination.k8s.io/v1/namespaces/default/leases/lading-controller"
	)
	for _, test := range []struct{ user, method, path, expectedLevel string }{
		{controller, http.MethodPut, lease, "leader-election"},
		{controller, http.MethodGet, objects + "assignments", "workload-high"},
		{agent, http.MethodGet, objects + "assignments", "lading-agents"},
		{agent, http.MethodGet, objects + "reports/edge", "lading-agents"},
		{agent, http.MethodPatch, objects + "reports/edge/status", "lading-agents"},
		{agent, http.MethodGet, "/api/v1/namespaces/default/configmaps/lading-issuer", "lading-agents"},
		{agent, http.MethodPut, lease, "workload-low"},
		{"certificate-user", http.MethodPut, objects + "reports/edge/status", "lading-agents"},
		{"operator", http.MethodPut, objects + "bundles/web", "global-default"},
	} {
		level := &flowcontrolv1.PriorityLevelConfiguration{}
		testenv.Must(t, cluster.Get(t.Context(), client.ObjectKey{Name: test.expectedLevel}, level))
		config := rest.CopyConfig(cluster.Config)
		config.Impersonate.UserName = test.user
		httpClient, err := rest.HTTPClientFor(config)
		testenv.Must(t, err)
		request, err := http.NewRequestWithContext(t.Context(), test.method, cluster.Environment.ControlPlane.APIServer.SecureServing.URL("https", test.path).String(), nil)
		testenv.Must(t, err)
		testenv.WaitUntil(t, fmt.Sprintf("%s %s by %s to have the level %s", test.method, test.path, test.user, test.expectedLevel), func() error {
			response, err := httpClient.Do(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			// The API server assigns the level before it authorizes the request.
			return testenv.CheckContains(response.Header.Get(flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID), string(level.UID))
		})
	}
}
