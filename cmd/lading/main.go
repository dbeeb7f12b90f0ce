// Command lading pushes signed bundles, manages their rollouts, and runs the hub and the agent.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"lading.dev/lading/cmd/lading/internal/prestart"
)

func init() { prestart.ResumeGC() }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal terminates the process immediately.
	context.AfterFunc(ctx, stop)
	cmd, err := newRootCommand().ExecuteContextC(ctx)
	if err == nil {
		return
	}
	exit, ok := errors.AsType[*exitError](err)
	if !ok {
		exit = &exitError{code: 1, cause: err}
	}
	if exit.cause != nil {
		fmt.Fprintf(os.Stderr, "Error: %v%s\n", addAdvice(exit.cause), formatNextSteps(cmd, exit.cause))
	}
	os.Exit(exit.code)
}

// exitError sets the exit status to code. If cause is nil, nothing is printed.
type exitError struct {
	code  int
	cause error
}

func (e *exitError) Error() string { return fmt.Sprintf("exit status %d: %v", e.code, e.cause) }
