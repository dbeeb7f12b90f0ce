package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"lading.dev/lading/pkg/redact"
	"lading.dev/lading/pkg/render/worker/spawn"
)

// startTimeout limits a worker's start-up, which the job's timeout does not include.
const startTimeout = time.Minute

var errOutOfMemory = errors.New("the worker ran out of memory")

// process is the parent's handle of one worker.
type process struct {
	child     *spawn.Process
	idleTimer *time.Timer
}

// startProcess starts a worker, and waits until it is ready.
func startProcess(ctx context.Context, name string, memoryMiB int) (*process, error) {
	child, err := spawn.Start(spawn.Options{Name: name, MemoryMiB: memoryMiB})
	if err != nil {
		return nil, newUnavailableError(err.Error())
	}
	p := &process{child: child}
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, newUnavailableError("it did not start within "+startTimeout.String()))
	defer cancel()
	cancelStop := context.AfterFunc(ctx, p.child.Stop)
	kind, _, err := readFrame(p.child.Output, 0)
	if !cancelStop() {
		p.child.Stop()
		return nil, context.Cause(ctx)
	}
	if err != nil || kind != frameReady {
		p.child.Stop()
		state, _ := child.Wait()
		return nil, newUnavailableError("it failed to start: " + state.String())
	}
	return p, nil
}

// runJob returns the result of job. After an error, the caller must stop the worker.
func (p *process) runJob(ctx context.Context, job Job, limits Limits) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limits.Timeout, &LimitError{Resource: Time, Limits: limits})
	defer cancel()
	cancelStop := context.AfterFunc(ctx, p.child.Stop)
	result, err := p.exchangeFrames(ctx, job, limits)
	if !cancelStop() {
		return nil, context.Cause(ctx)
	}
	return result, err
}

func (p *process) exchangeFrames(ctx context.Context, job Job, limits Limits) ([]byte, error) {
	if writeFrame(p.child.Input, frameRequest, append([][]byte{job.Request}, job.Attachments...)...) != nil {
		return nil, p.waitForExitCause(ctx)
	}
	for {
		kind, payload, err := readFrame(p.child.Output, int64(limits.OutputMiB())<<20)
		switch {
		case errors.Is(err, errFrameTooLarge):
			return nil, &LimitError{Resource: Output, Limits: limits}
		case err != nil:
			return nil, p.waitForExitCause(ctx)
		case kind == frameResult:
			return payload, nil
		}
		reply, err := job.HandleCall(ctx, payload)
		if err != nil {
			return nil, err
		}
		if writeFrame(p.child.Input, frameReply, reply) != nil {
			return nil, p.waitForExitCause(ctx)
		}
	}
}

// waitForExitCause waits for a worker whose pipes are closed, and returns why it exited.
func (p *process) waitForExitCause(ctx context.Context) error {
	state, hasPanicked := p.child.Wait()
	switch code := state.ExitCode(); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case hasPanicked:
		return newUnavailableError("it panicked")
	case code == exitOutOfMemory || code == exitFatalError:
		return errOutOfMemory
	}
	return newUnavailableError("it ended with " + state.String())
}

func newUnavailableError(cause string) error {
	err := fmt.Errorf("%w: %s", ErrUnavailable, cause)
	return redact.WithSafeMessage(err, err.Error())
}
