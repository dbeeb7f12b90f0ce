package worker

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"lading.dev/lading/test/testenv"
)

const (
	testWorkerName = "test-worker"
	// parentVariable makes the test binary start a job that never ends, and print the worker's process ID.
	parentVariable = "LADING_TEST_WORKER_PARENT"
)

func TestMain(m *testing.M) {
	ServeIfWorker(testWorkerName, handleTestJob)
	if os.Getenv(parentVariable) != "" {
		_, _ = NewPool(testWorkerName, 1).Run(context.Background(), newLoopJob(func(pid int) { fmt.Println(pid) }))
	}
	os.Exit(m.Run())
}

func handleTestJob(request []byte, callParent func([]byte) []byte) []byte {
	pid := []byte(strconv.Itoa(os.Getpid()))
	operation, argument, _ := strings.Cut(string(request), " ")
	sizeMiB, _ := strconv.Atoi(argument)
	switch operation {
	case "loop":
		callParent(pid)
		for {
			runtime.Gosched()
		}
	case "allocate":
		var blocks [][]byte
		for range sizeMiB {
			blocks = append(blocks, make([]byte, 1<<20))
		}
		// The memory monitor samples, so the blocks must outlive an interval.
		time.Sleep(20 * memoryCheckInterval)
		runtime.KeepAlive(blocks)
	case "recurse":
		return []byte{recurseForever(0)}
	case "output":
		return make([]byte, sizeMiB<<20)
	case "environment":
		return []byte(strings.Join(os.Environ(), "\n"))
	case "print":
		fmt.Println("text on standard output")
	case "panic":
		panic(argument)
	}
	return pid
}

func recurseForever(depth int) byte {
	if depth < 0 {
		return 0
	}
	return recurseForever(depth+1) + 1
}

// newLoopJob returns a job that never ends. Each run calls onStart with its worker's process ID.
func newLoopJob(onStart func(pid int)) Job {
	return Job{Request: []byte("loop"), HandleCall: func(_ context.Context, call []byte) ([]byte, error) {
		pid, err := strconv.Atoi(string(call))
		onStart(pid)
		return nil, err
	}}
}

func runRequest(t *testing.T, pool *Pool, request string) string {
	t.Helper()
	result, err := pool.Run(t.Context(), Job{Request: []byte(request)})
	testenv.Must(t, err)
	return string(result)
}

func waitForExit(t *testing.T, pid int) {
	t.Helper()
	testenv.WaitUntil(t, "the worker to exit", func() error {
		// An orphan remains a zombie if the container has no init process.
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if err == nil && !strings.Contains(string(status), ") Z ") {
			return fmt.Errorf("process %d is running", pid)
		}
		return nil
	})
}

func TestPool_ReusesAWorkerUntilItIsIdle(t *testing.T) {
	t.Parallel()
	pool := NewPool(testWorkerName, 2)
	expected := runRequest(t, pool, "print")
	if actual := runRequest(t, pool, "pid"); actual != expected || actual == strconv.Itoa(os.Getpid()) {
		t.Fatalf("process ID = %s, expected that of the first worker, %s", actual, expected)
	}
	worker := pool.idle[0]
	worker.idleTimer.Reset(0)
	worker.child.Wait()
	if actual := runRequest(t, pool, "pid"); actual == expected {
		t.Errorf("process ID = %s, expected a new worker", actual)
	}
}

func TestPool_GivesWorkersNoCredentialFromTheEnvironment(t *testing.T) {
	t.Setenv("COSIGN_PASSWORD", "hunter2")
	if actual := runRequest(t, NewPool(testWorkerName, 1), "environment"); strings.Contains(actual, "hunter2") || strings.Contains(actual, "HOME=") {
		t.Errorf("the worker's environment is\n%s", actual)
	}
}

func TestPool_EnforcesLimitsAndRecovers(t *testing.T) {
	t.Parallel()
	pool := NewPool(testWorkerName, 1)
	pool.SetLimits(Limits{Timeout: DefaultTimeout, MemoryMiB: 192})
	for request, expected := range map[string]string{
		"allocate 120":  "<nil>",
		"allocate 220":  "exceeded the render memory limit of 192 MiB",
		"recurse":       "exceeded the render memory limit of 192 MiB",
		"output 33":     "exceeded the render output limit of 32 MiB",
		"panic hunter2": "the render worker is unavailable: it panicked",
	} {
		if _, err := pool.Run(t.Context(), Job{Request: []byte(request)}); fmt.Sprint(err) != expected {
			t.Errorf("%s: error = %v, expected %s", request, err, expected)
		}
	}
	pool.SetLimits(Limits{Timeout: 50 * time.Millisecond, MemoryMiB: 192})
	if _, err := pool.Run(t.Context(), newLoopJob(func(int) {})); !errors.Is(err, ErrLimitExceeded) || err.Error() != "exceeded the render timeout of 50ms" {
		t.Errorf("error = %v, expected a timeout", err)
	}
	pool.SetLimits(Limits{Timeout: DefaultTimeout, MemoryMiB: 192})
	runRequest(t, pool, "pid")
}

func TestPool_RunsAJobWhileEveryWorkerLoops(t *testing.T) {
	t.Parallel()
	pool := NewPool(testWorkerName, 2)
	pool.SetLimits(Limits{Timeout: time.Hour, MemoryMiB: DefaultMemoryMiB})
	pool.small.quantum = 100 * time.Millisecond
	superseded := errors.New("superseded")
	ctx, cancel := context.WithCancelCause(t.Context())
	pids := make(chan int, 100)
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			if _, err := pool.Run(ctx, newLoopJob(func(pid int) { pids <- pid })); !errors.Is(err, superseded) {
				t.Errorf("error = %v, expected the cause of the cancellation", err)
			}
		})
	}
	first, second := <-pids, <-pids
	runRequest(t, pool, "pid")
	cancel(superseded)
	group.Wait()
	waitForExit(t, first)
	waitForExit(t, second)
}

func TestPool_ReportsAKilledWorkerAsUnavailable(t *testing.T) {
	t.Parallel()
	_, err := NewPool(testWorkerName, 1).Run(t.Context(), newLoopJob(func(pid int) {
		process, err := os.FindProcess(pid)
		testenv.Must(t, err)
		testenv.Must(t, process.Kill())
	}))
	if !errors.Is(err, ErrUnavailable) {
		t.Errorf("error = %v, expected ErrUnavailable", err)
	}
}

func TestServeIfWorker_ExitsWhenTheParentIsKilled(t *testing.T) {
	t.Parallel()
	executable, err := os.Executable()
	testenv.Must(t, err)
	parent := exec.CommandContext(t.Context(), executable)
	parent.Env = append(os.Environ(), parentVariable+"=1")
	output, err := parent.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, parent.Start())
	var pid int
	_, err = fmt.Fscan(bufio.NewReader(output), &pid)
	testenv.Must(t, err)
	testenv.Must(t, parent.Process.Kill())
	_ = parent.Wait()
	waitForExit(t, pid)
}

func TestQueue_SelectsTheNewestJobAfterItsQuantum(t *testing.T) {
	now := time.Now()
	startedAgo := func(seconds time.Duration) *ticket { return &ticket{startedAt: now.Add(-seconds * time.Second)} }
	for name, test := range map[string]struct {
		running, waiting []*ticket
		expectsVictim    bool
	}{
		"nothing waits":              {[]*ticket{startedAgo(50), startedAgo(40)}, nil, false},
		"one slot serves short jobs": {[]*ticket{startedAgo(50), startedAgo(1)}, []*ticket{{}}, false},
		"every job is long":          {[]*ticket{startedAgo(50), startedAgo(3)}, []*ticket{{}}, true},
		"the waiting job is long":    {[]*ticket{startedAgo(50), startedAgo(7)}, []*ticket{{longestRun: 3 * time.Second}}, false},
		"a slot is about to be free": {[]*ticket{{isPreempted: true}, startedAgo(3)}, []*ticket{{}}, false},
	} {
		q := &queue{capacity: 2, quantum: 2 * time.Second, running: test.running, waiting: test.waiting}
		if actual := q.selectVictim(now); (actual != nil) != test.expectsVictim || actual == test.running[0] {
			t.Errorf("%s: victim = %+v, expected one: %t", name, actual, test.expectsVictim)
		}
	}
}

func FuzzReadFrame_BoundsThePayload(f *testing.F) {
	f.Add("\x03\x00\x00\x00\x02ab")
	f.Add("\x03\xff\xff\xff\xff")
	f.Fuzz(func(t *testing.T, input string) {
		kind, payload, err := readFrame(strings.NewReader(input), 16)
		var written strings.Builder
		testenv.Must(t, writeFrame(&written, kind, payload))
		if len(payload) > 16 || err == nil && !strings.HasPrefix(input, written.String()) {
			t.Errorf("readFrame(%q) = %d, %q", input, kind, payload)
		}
	})
}

func TestQueue_UsesASpareSlotOnlyBesideASlowJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		jobs := queue{capacity: 2, quantum: time.Hour}
		jobs.setConcurrency(1)
		acquireAfter := func(expected time.Duration) (release func()) {
			t.Helper()
			startedAt := time.Now()
			_, release, err := jobs.acquire(t.Context(), 0)
			if actual := time.Since(startedAt); err != nil || actual != expected {
				t.Fatalf("acquire returned %v after %s, expected a slot after %s", err, actual, expected)
			}
			return release
		}
		const fastJobDuration = slowJobDuration / 4
		time.AfterFunc(fastJobDuration, acquireAfter(0))
		releaseSlow := acquireAfter(fastJobDuration)
		acquireAfter(slowJobDuration)()
		// The slow job no longer delays any other, but the capacity still applies.
		defer acquireAfter(0)()
		time.AfterFunc(time.Minute, releaseSlow)
		acquireAfter(time.Minute)()
	})
}
