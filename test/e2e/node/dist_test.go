//go:build node

package node

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"lading.dev/lading/test/testenv"
)

// runDistReadme packages the binary under test as make dist does, and runs the commands of the resulting README.
func (s site) runDistReadme(t *testing.T) {
	binary, out := filepath.Join(t.TempDir(), "linux", runtime.GOARCH, "lading"), t.TempDir()
	testenv.Must(t, os.MkdirAll(filepath.Dir(binary), 0o750))
	testenv.Must(t, os.Symlink(os.Getenv("LADING_BINARY"), binary))
	packaging := exec.CommandContext(t.Context(), "go", "run", "./packaging", "dist", "-version", "v1", "-out", out, binary)
	packaging.Dir = testenv.Path(t)
	if output, err := packaging.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", packaging, err, output)
	}
	script := "sha256sum -c checksums.txt\n" + strings.Join(testenv.ReadCodeBlocks(t, filepath.Join(out, "README.md"), "sh"), "")
	// This registry has no TLS, and the earlier steps have left the CRDs of other Helm releases.
	script = strings.NewReplacer(
		"registry.example.com", registry,
		"linux_amd64", "linux_"+runtime.GOARCH,
		"lading import ", "lading import --plain-http ",
		"lading push ", "lading push --plain-http ",
		"lading deploy ", "lading deploy --plain-http "+timeoutFlag+" ",
		"-n lading-system", "-n from-dist",
		"helm install ", "helm install --take-ownership --set agent.registry.plainHTTP=true "+timeoutFlag+" ",
	).Replace(script)
	t.Log(testenv.Command{Program: "sh", Args: []string{"-euc", script}, Dir: out, Env: []string{"KUBECONFIG=" + s.Kubeconfig}}.Run(t))
}
