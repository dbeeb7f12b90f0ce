package main

import (
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/felixge/httpsnoop"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"lading.dev/lading/test/testenv"
)

// newCRDDelay is how long after establishing a CRD the API server delays each create of its kind for two seconds.
const newCRDDelay = 6 * time.Second

// environment is a fresh API server and registry, and the processes under measurement.
type environment struct {
	t        testenv.T
	cluster  *testenv.Cluster
	registry *testenv.Server
	// slowConfig and slowRegistry are how the measured processes reach the servers.
	slowConfig   *rest.Config
	slowRegistry string

	// crdsReadyAt is when newCRDDelay ends.
	crdsReadyAt time.Time

	registryBytes atomic.Int64
	// measured are the processes whose memory and CPU time count.
	measured []*testenv.Process
}

func newEnvironment(t testenv.T, api, registry linkShape, crdDirs ...string) *environment {
	return startEnvironment(t, api, registry, crdDirs, func(*envtest.Etcd) {})
}

// newHubEnvironment has etcd as kubeadm sets it up: on disk whatever TMPDIR is, with fsync, and with progress notifications.
func newHubEnvironment(t testenv.T, api linkShape, crdDirs ...string) *environment {
	cacheDir, err := os.UserCacheDir()
	testenv.Must(t, err)
	dataDir, err := os.MkdirTemp(cacheDir, "lading-bench-etcd-")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dataDir) })
	return startEnvironment(t, api, linkShape{}, crdDirs, func(etcd *envtest.Etcd) {
		etcd.DataDir = dataDir
		etcd.Configure().Disable("unsafe-no-fsync").Set("watch-progress-notify-interval", "5s")
	})
}

func startEnvironment(t testenv.T, api, registry linkShape, crdDirs []string, configureEtcd func(*envtest.Etcd)) *environment {
	r := &environment{t: t, registry: testenv.StartRegistry(t)}
	r.cluster = testenv.StartCluster(t, func(e *envtest.Environment) {
		e.CRDDirectoryPaths = append(e.CRDDirectoryPaths, crdDirs...)
		// Fleet's hub outgrows etcd's default 2 GB between compactions.
		e.ControlPlane.Etcd = &envtest.Etcd{}
		e.ControlPlane.Etcd.Configure().Set("quota-backend-bytes", "8000000000")
		configureEtcd(e.ControlPlane.Etcd)
	})
	r.registry.SetMiddleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			r.registryBytes.Add(httpsnoop.CaptureMetrics(next, w, request).Written + max(0, request.ContentLength))
		})
	})
	r.slowRegistry = registry.startProxy(t, r.registry.Host)
	r.slowConfig = rest.CopyConfig(r.cluster.Config)
	r.slowConfig.Host = "https://" + api.startProxy(t, strings.Trim(strings.TrimPrefix(r.cluster.Config.Host, "https://"), "/"))
	r.createNamespace(appNamespace, nil)
	r.crdsReadyAt = time.Now().Add(newCRDDelay)
	return r
}

func (r *environment) createNamespace(name string, annotations map[string]string) {
	testenv.Must(r.t, r.cluster.Create(r.t.Context(), &corev1.Namespace{Name: name, Annotations: annotations}))
}

// slowKubeconfig returns a kubeconfig that reaches the API server over the shaped link.
func (r *environment) slowKubeconfig(namespace string) string {
	return testenv.WriteKubeconfig(r.t, r.slowConfig, namespace)
}

// startMeasured starts a process whose memory and CPU time count.
func (r *environment) startMeasured(command testenv.Command) {
	command.Env = append(command.Env, "TMPDIR="+r.t.TempDir())
	r.measured = append(r.measured, command.Start(r.t))
}
