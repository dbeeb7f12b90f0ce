package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	release "helm.sh/helm/v4/pkg/release/v1"

	"lading.dev/lading/artifacts/mirror"
	"lading.dev/lading/test/testenv"
)

// writeFakeBinaries writes a fake binary for each platform, whose content is the platform's name.
func writeFakeBinaries(t *testing.T, platforms ...string) []binary {
	var binaries []binary
	for _, platform := range platforms {
		system, arch, _ := strings.Cut(platform, "/")
		dir := testenv.WriteTree(t, map[string]string{"lading": platform})
		binaries = append(binaries, binary{path: filepath.Join(dir, "lading"), os: system, arch: arch})
	}
	return binaries
}

func extractFiles(t *testing.T, image v1.Image) map[string][]byte {
	files := map[string][]byte{}
	for archive := tar.NewReader(mutate.Extract(image)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		testenv.Must(t, err)
		files[header.Name], err = io.ReadAll(archive)
		testenv.Must(t, err)
	}
}

func TestWriteImage_IsReproducibleAndRunsAsNonRoot(t *testing.T) {
	repository, out := testenv.StartRegistry(t).Host+"/lading", t.TempDir()
	var first, second bytes.Buffer
	testenv.Must(t, writeImage(&first, writeFakeBinaries(t, "linux/amd64", "linux/arm64"), "v1", out, repository))
	testenv.Must(t, writeImage(&second, writeFakeBinaries(t, "linux/amd64", "linux/arm64"), "v1", out, repository))
	if first.String() != second.String() {
		t.Errorf("two builds differ: %s%s", &first, &second)
	}
	reference, err := name.ParseReference(strings.TrimSpace(first.String()))
	testenv.Must(t, err)
	for _, arch := range []string{"amd64", "arm64"} {
		image, err := remote.Image(reference, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		testenv.Must(t, err)
		config, err := image.ConfigFile()
		testenv.Must(t, err)
		files := extractFiles(t, image)
		if program := string(files[config.Config.Entrypoint[0][1:]]); program != "linux/"+arch || config.Config.User != "65532:65532" {
			t.Errorf("%s runs %q as %q", arch, program, config.Config.User)
		}
		if !x509.NewCertPool().AppendCertsFromPEM(files["etc/ssl/certs/ca-certificates.crt"]) {
			t.Errorf("%s has no CA certificates", arch)
		}
	}
}

func TestWriteDist_HasChecksumsAndSelfContainedCharts(t *testing.T) {
	out := t.TempDir()
	testenv.Must(t, writeDist(t.Context(), testenv.Path(t), writeFakeBinaries(t, "linux/arm64", "windows/amd64"), "v1", out))
	sums, err := os.ReadFile(filepath.Join(out, "checksums.txt"))
	testenv.Must(t, err)
	written, err := filepath.Glob(filepath.Join(out, "lading*"))
	if err != nil || len(written) != 5 {
		t.Fatalf("expected two CLI archives, the image and two charts, found %q, %v", written, err)
	}
	for _, path := range written {
		data, err := os.ReadFile(path)
		testenv.Must(t, err)
		if line := fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(data), filepath.Base(path)); !bytes.Contains(sums, line) {
			t.Errorf("checksums.txt lacks %s", line)
		}
	}

	windows, err := zip.OpenReader(filepath.Join(out, "lading_v1_windows_amd64.zip"))
	testenv.Must(t, err)
	defer windows.Close()
	if program, err := fs.ReadFile(windows, "lading.exe"); string(program) != "windows/amd64" {
		t.Errorf("lading.exe is %q, %v", program, err)
	}
	// The glob sorts the hub's chart first.
	hub, err := loader.Load(written[0])
	testenv.Must(t, err)
	if len(hub.Dependencies()) != 1 {
		t.Errorf("%s does not hold the agent's chart", written[0])
	}
}

// renderImages returns the images of the chart at path.
func renderImages(t *testing.T, path string, values map[string]any) []string {
	t.Helper()
	chart, err := loader.Load(path)
	testenv.Must(t, err)
	install := action.NewInstall(action.NewConfiguration())
	install.ReleaseName = "lading"
	install.DryRunStrategy = action.DryRunClient
	install.KubeVersion = &common.KubeVersion{Version: "v1.30.0", Major: "1", Minor: "30"}
	rendered, err := install.RunWithContext(t.Context(), chart, values)
	testenv.Must(t, err)
	var images []string
	for _, match := range regexp.MustCompile(`(?m)^ +image: "(.+)"$`).FindAllStringSubmatch(rendered.(*release.Release).Manifest, -1) {
		images = append(images, match[1])
	}
	return images
}

func TestChart_PrefixesItsImageAsImportDoes(t *testing.T) {
	const prefix = "site.example:5000/images"
	for _, image := range []string{"registry.example.com:5000/lading:v1", "[::1]:5000/lading:v1", "localhost/lading:v1", "acme/lading:v1", "lading:v1"} {
		actual := renderImages(t, testenv.Path(t, "charts", "lading-agent"), map[string]any{
			"global": map[string]any{"image": image, "imagePrefix": prefix},
			"trust":  map[string]any{"publicKey": "-----BEGIN PUBLIC KEY-----"},
		})
		if expected := (mirror.Images{"*": prefix}).Rewrite(image); len(actual) != 1 || actual[0] != expected {
			t.Errorf("%s becomes %q, expected %s", image, actual, expected)
		}
	}
}

func TestWriteDist_ChartsUseTheImportedImage(t *testing.T) {
	out, prefix := t.TempDir(), testenv.StartRegistry(t).Host+"/images"
	testenv.Must(t, writeDist(t.Context(), testenv.Path(t), writeFakeBinaries(t, "linux/amd64", "darwin/arm64"), "v1", out))
	testenv.NewLadingCommand("import", filepath.Join(out, "lading_v1_image.tar"), prefix).Run(t)
	packages, err := filepath.Glob(filepath.Join(out, "*.tgz"))
	testenv.Must(t, err)
	trust := map[string]any{"publicKey": "-----BEGIN PUBLIC KEY-----"}
	var images []string
	for i, values := range []map[string]any{{"agent": map[string]any{"enabled": true, "trust": trust}}, {"trust": trust}} {
		values["global"] = map[string]any{"imagePrefix": prefix}
		images = append(images, renderImages(t, packages[i], values)...)
	}
	if len(images) != 3 {
		t.Fatalf("the charts use the images %q, expected one for the controller and one for each agent", images)
	}
	for _, image := range images {
		reference, err := name.NewDigest(image)
		testenv.Must(t, err)
		pulled, err := remote.Image(reference)
		testenv.Must(t, err)
		if program := string(extractFiles(t, pulled)["usr/bin/lading"]); program != "linux/amd64" {
			t.Errorf("%s contains the program %q, expected linux/amd64", image, program)
		}
	}
}
