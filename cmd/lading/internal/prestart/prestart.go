// Package prestart shortens the initialization of the other packages, which is most of the time of a small command.
// It has few imports, so Go initializes it before the Kubernetes and Helm packages.
package prestart

import (
	"os"
	"runtime/debug"
	"slices"

	"lading.dev/lading/pkg/render/worker/spawn"
)

// gcPercent is the setting from before the garbage collector was paused.
var gcPercent int

func init() {
	// Initialization allocates about 13 MiB and keeps half of it, so a collection would be mostly wasted.
	gcPercent = debug.SetGCPercent(-1)
	// The two processes then initialize their packages in parallel.
	if len(os.Args) > 2 && slices.Contains([]string{"lint", "render", "diff", "push"}, os.Args[1]) {
		spawn.StartAhead(spawn.Options{Name: spawn.RenderWorkerName, MemoryMiB: spawn.SmallMemoryMiB})
	}
}

// ResumeGC ends the pause of the garbage collector. The main package must call it from an init function.
func ResumeGC() { debug.SetGCPercent(gcPercent) }
