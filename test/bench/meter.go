package main

import (
	"net/http"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/procfs"
	"k8s.io/client-go/rest"

	"lading.dev/lading/test/testenv"
)

// The columns of a sample.
const (
	seconds = iota
	cpuSeconds
	serverSeconds
	peakBytes
	apiRequests
	etcdWrites
	etcdBytes
	registryBytes
	registryRequests
	hubLinkBytes
	columnCount
)

// sample is the cost of one piece of work.
type sample struct {
	work, system string
	cost         [columnCount]float64
}

// measure runs work once the system is idle. The time is work's alone; the counts include what follows it,
// such as status writes, until the system is idle again.
func (r *environment) measure(name string, work func()) sample {
	time.Sleep(time.Until(r.crdsReadyAt))
	r.waitUntilIdle()
	r.waitUntilWorkersExit()
	before := r.readCounters()
	stopSampling := r.sampleWorkerMemory()
	start := time.Now()
	work()
	elapsed := time.Since(start)
	r.waitUntilIdle()
	s := sample{work: name, cost: r.readCounters()}
	s.cost[peakBytes] += stopSampling()
	for _, column := range []int{cpuSeconds, serverSeconds, apiRequests, etcdWrites, etcdBytes, registryBytes} {
		s.cost[column] -= before[column]
	}
	s.cost[seconds] = elapsed.Seconds()
	return s
}

// waitUntilIdle waits until the measured processes use under a tenth of a core, or for half a minute.
func (r *environment) waitUntilIdle() {
	const step = 500 * time.Millisecond
	for range 60 {
		before, _ := getUsage(r.t, r.measured...)
		time.Sleep(step)
		if after, _ := getUsage(r.t, r.measured...); after-before < step.Seconds()/10 {
			return
		}
	}
}

func (r *environment) readCounters() (c [columnCount]float64) {
	apiClient, err := rest.HTTPClientFor(r.cluster.Config)
	testenv.Must(r.t, err)
	api := scrapeMetrics(r.t, apiClient, r.cluster.Environment.ControlPlane.APIServer.SecureServing.URL("https", "/metrics").String())
	etcd := scrapeMetrics(r.t, http.DefaultClient, r.cluster.Environment.ControlPlane.Etcd.URL.JoinPath("metrics").String())
	c[cpuSeconds], c[peakBytes] = getUsage(r.t, r.measured...)
	c[serverSeconds] = api["process_cpu_seconds_total"] + etcd["process_cpu_seconds_total"]
	c[apiRequests] = api["apiserver_request_total"]
	c[etcdWrites] = etcd["etcd_mvcc_put_total"] + etcd["etcd_mvcc_delete_total"]
	c[etcdBytes] = etcd["etcd_debugging_mvcc_total_put_size_in_bytes"]
	c[registryBytes] = float64(r.registryBytes.Load())
	return c
}

// getUsage sums the processes' CPU seconds, with those of their render workers, and their own peak resident bytes.
func getUsage(t testenv.T, processes ...*testenv.Process) (cpu, peak float64) {
	for _, process := range processes {
		proc, err := procfs.NewProc(process.PID())
		if err != nil {
			t.Fatalf("a measured process has ended: %v", err)
		}
		stat, err := proc.Stat()
		testenv.Must(t, err)
		status, err := proc.NewStatus()
		testenv.Must(t, err)
		// CUTime and CSTime are those of the workers that have exited.
		cpu += stat.CPUTime() + float64(stat.CUTime+stat.CSTime)/clockTicksPerSecond
		peak += float64(status.VmHWM)
	}
	for _, worker := range listWorkers(processes) {
		cpu += worker.cpuSeconds
	}
	return cpu, peak
}

// scrapeMetrics returns each counter and gauge at url, summed over its labels.
func scrapeMetrics(t testenv.T, client *http.Client, url string) map[string]float64 {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	testenv.Must(t, err)
	response, err := client.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	testenv.Must(t, err)
	sums := map[string]float64{}
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			sums[name] += metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
		}
	}
	return sums
}
