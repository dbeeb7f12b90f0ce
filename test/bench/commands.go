package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"lading.dev/lading/test/testenv"
)

// measureCommands measures commands that reach no cluster.
func measureCommands(t testenv.T, work string, commands ...testenv.Command) sample {
	s := sample{work: work}
	for _, command := range commands {
		part, _ := measureCommand(t, work, command)
		s.cost[seconds] += part.cost[seconds]
		s.cost[cpuSeconds] += part.cost[cpuSeconds]
	}
	return s
}

// measureCommand also returns the command's trimmed output.
func measureCommand(t testenv.T, work string, command testenv.Command) (sample, string) {
	s := sample{work: work}
	start, cpu := time.Now(), getChildrenCPU(t)
	result := command.RunUnchecked(t)
	s.cost[seconds], s.cost[cpuSeconds] = time.Since(start).Seconds(), (getChildrenCPU(t) - cpu).Seconds()
	// Exit status 1 is how diff says that it found a change.
	if result.ExitCode != 0 && (work != "diff" || result.ExitCode != 1) {
		t.Fatalf("%q: %s", command.Args, result.Stderr)
	}
	return s, strings.TrimSpace(result.Stdout)
}

// getChildrenCPU returns the CPU time of the child processes that have exited.
func getChildrenCPU(t testenv.T) time.Duration {
	var usage syscall.Rusage
	testenv.Must(t, syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// newPushRow pushes and signs one chart into an empty registry.
func (s settings) newPushRow(id string, w workload) row {
	registries := []struct {
		work string
		link linkShape
	}{{"push and sign", linkShape{}}, {"push and sign, 20 ms away", hostedRegistry}}
	pushes := func(t testenv.T, commands func(host string) []testenv.Command) (samples []sample) {
		for _, registry := range registries {
			samples = append(samples, measureCommands(t, registry.work, commands(registry.link.startProxy(t, testenv.StartRegistry(t).Host))...))
		}
		return samples
	}
	systems := []system{{nameLading, func(t testenv.T) []sample {
		key, dir := testenv.NewKey(t), w.write(t, 1)
		push := func(host string) []testenv.Command {
			return []testenv.Command{testenv.NewLadingCommand("push", dir, host+"/bundles", "--key", key.Private)}
		}
		return append(pushes(t, push),
			measureCommands(t, "render", testenv.NewLadingCommand("render", filepath.Join(dir, appName(0)))),
			measureCommands(t, "render with CRDs", testenv.NewLadingCommand("render", "--include-crds", filepath.Join(dir, appName(0)))),
		)
	}}}
	if s.peers == "" {
		return row{id: id, systems: systems}
	}
	peer := func(program string, args ...string) testenv.Command {
		return testenv.Command{Program: filepath.Join(s.peers, program), Args: args}
	}
	return row{id: id, systems: append(systems, system{nameFlux, func(t testenv.T) []sample {
		key := testenv.NewKey(t)
		return pushes(t, func(host string) []testenv.Command {
			tag := host + "/flux:1"
			return []testenv.Command{
				peer("flux", "push", "artifact", "oci://"+tag, "--path", w.chart, "--source", "bench", "--revision", "1"),
				peer("cosign", "sign", "-y", "--key", key.Private, "--use-signing-config=false", "--tlog-upload=false", tag),
			}
		})
	}}, system{"Helm", func(t testenv.T) []sample {
		values := filepath.Join(t.TempDir(), "values.json")
		testenv.Must(t, os.WriteFile(values, w.valuesJSON(t, 1), 0o600))
		return []sample{
			measureCommands(t, "render", peer("helm", "template", appName(0), w.chart, "-f", values)),
			measureCommands(t, "render with CRDs", peer("helm", "template", appName(0), w.chart, "--include-crds", "-f", values)),
		}
	}})}
}

// newCommandsRow times the other commands on count bundles, with 50 clusters on the hub.
func newCommandsRow(id string, w workload, count int) row {
	w.count = count
	return row{id: id, systems: []system{{nameLading, func(t testenv.T) []sample {
		r := newEnvironment(t, linkShape{}, linkShape{})
		key, dir, repository := testenv.NewKey(t), w.write(t, 1), r.registry.Host+"/bundles"
		archive := filepath.Join(t.TempDir(), "bundles.tar")
		hub := r.startSimulatedFleet(fleetSize{clusters: 50})
		time.Sleep(time.Until(r.crdsReadyAt))
		// The first list of a kind after the API server's start waits a second for its cache.
		testenv.NewLadingCommand("status", "--kubeconfig", hub).Run(t)
		samples := []sample{
			measureCommands(t, "start-up", testenv.NewLadingCommand("version")),
			measureCommands(t, "lint", testenv.NewLadingCommand("lint", dir)),
			measureCommands(t, "render", testenv.NewLadingCommand("render", dir)),
			measureCommands(t, "push", testenv.NewLadingCommand("push", dir, repository, "--key", key.Private)),
		}
		references := strings.Fields(key.Push(t, dir, repository))
		with := func(command string, after ...string) testenv.Command {
			return testenv.NewLadingCommand(append(append([]string{command}, references...), after...)...)
		}
		return append(samples,
			measureCommands(t, "export", with("export", "--file", archive)),
			measureCommands(t, "import", testenv.NewLadingCommand("import", archive, r.registry.Host+"/imported")),
			measureCommands(t, "copy", with("copy", r.registry.Host+"/copied")),
			measureCommands(t, "deploy --wait", with("deploy", "--kubeconfig", hub, "--all-clusters", "--wait", "--timeout", operationTimeout.String())),
			measureCommands(t, "status", testenv.NewLadingCommand("status", "--kubeconfig", hub)),
			measureCommands(t, "diff", testenv.NewLadingCommand("diff", w.write(t, 2), "--kubeconfig", hub)),
			measureCommands(t, "gc", testenv.NewLadingCommand("gc", repository, "--kubeconfig", hub)),
		)
	}}}}
}
