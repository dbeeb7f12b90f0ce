package worker

import (
	"io"
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"sync"
	"time"
)

// A worker's exit statuses.
const (
	// exitFatalError is the Go runtime's status after a failed allocation or a stack overflow.
	exitFatalError  = 2
	exitOutOfMemory = 3
)

const (
	// memoryCheckInterval is how often a worker compares its memory use to its limit.
	memoryCheckInterval = 10 * time.Millisecond
	gcPercent           = 100
	// softLimitPercent is the share of the memory limit that the garbage collector aims for.
	softLimitPercent = 75
)

// Handler returns the result of a job. callParent returns the reply of Job.HandleCall, and is safe for concurrent use.
type Handler func(request []byte, callParent func(call []byte) (reply []byte)) (result []byte)

// ServeIfWorker returns at once, unless the Pool with this name started the process. Then it runs handler for each job,
// and exits when the parent does. Call it from an init function, so that it works in any executable, including a test.
func ServeIfWorker(name string, handler Handler) {
	if len(os.Args) != 3 || os.Args[1] != name {
		return
	}
	memoryMiB, err := strconv.ParseInt(os.Args[2], 10, 32)
	if err != nil {
		return
	}
	memoryBytes := memoryMiB << 20
	debug.SetMemoryLimit(memoryBytes / 100 * softLimitPercent)
	debug.SetGCPercent(gcPercent)
	setKernelLimits(memoryBytes)

	parent := &connection{output: os.Stdout, payloads: make(chan []byte)}
	// A library that prints must not corrupt the frames.
	os.Stdout = os.Stderr
	go parent.readPayloads(os.Stdin)
	parent.sendFrame(frameReady, nil)
	for {
		request := <-parent.payloads
		done := make(chan struct{})
		go monitorMemory(memoryBytes, done)
		result := handler(request, parent.callParent)
		close(done)
		parent.sendFrame(frameResult, result)
	}
}

// connection is a worker's end of the pipes.
type connection struct {
	output   io.Writer
	payloads chan []byte
	// callMutex serializes calls.
	callMutex sync.Mutex
}

// readPayloads also runs during a job. The kernel closes input when the parent dies, which ends the worker.
func (c *connection) readPayloads(input io.Reader) {
	for {
		_, payload, err := readFrame(input, math.MaxUint32)
		if err != nil {
			os.Exit(0)
		}
		c.payloads <- payload
	}
}

func (c *connection) sendFrame(kind frameKind, payload []byte) {
	if writeFrame(c.output, kind, payload) != nil {
		os.Exit(0)
	}
}

func (c *connection) callParent(call []byte) []byte {
	c.callMutex.Lock()
	defer c.callMutex.Unlock()
	c.sendFrame(frameCall, call)
	return <-c.payloads
}

// monitorMemory exits the process if the Go runtime holds more than limitBytes before done is closed.
func monitorMemory(limitBytes int64, done <-chan struct{}) {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	ticks := time.Tick(memoryCheckInterval)
	for {
		select {
		case <-done:
			return
		case <-ticks:
		}
		metrics.Read(samples)
		if samples[0].Value.Uint64()-samples[1].Value.Uint64() > uint64(limitBytes) {
			os.Exit(exitOutOfMemory)
		}
	}
}
