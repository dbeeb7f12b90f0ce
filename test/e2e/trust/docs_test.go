package trust

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"lading.dev/lading/test/testenv"
	"lading.dev/lading/test/testenv/sigstore"
)

func TestDocs_TrustExampleIsValid(t *testing.T) {
	t.Parallel()
	policy := testenv.ReadCodeBlocks(t, testenv.Path(t, "docs", "trust.md"), "yaml")[0]
	key := readFile(t, testenv.SharedKey().Public)
	dir := testenv.WriteTree(t, map[string]string{
		"trust.yaml": policy, "platform.pub": key, "platform-next.pub": key, "security.pub": key,
		"trusted_root.json": readFile(t, sigstore.Start(t, sigstore.Options{}).TrustedRoot),
	})
	expectFindings(t, testenv.NewLadingCommand("doctor", "--trust", filepath.Join(dir, "trust.yaml")), 0, containing("ok trust", "platform", "security", "shop-ci"))
}

func TestDocs_SecurityPageNamesExistingTests(t *testing.T) {
	t.Parallel()
	var tests strings.Builder
	testenv.Must(t, filepath.WalkDir(testenv.Path(t), func(file string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(file, "_test.go") {
			tests.WriteString(readFile(t, file))
		}
		return err
	}))
	for _, match := range regexp.MustCompile("`(Test\\w+)`").FindAllStringSubmatch(readFile(t, testenv.Path(t, "docs", "security.md")), -1) {
		if !strings.Contains(tests.String(), "func "+match[1]+"(") {
			t.Errorf("there is no %s", match[1])
		}
	}
}
