package testenv

import (
	"os"
	"regexp"
)

// ReadCodeBlocks returns the code blocks of one language in the Markdown file at path.
func ReadCodeBlocks(t T, path, language string) []string {
	t.Helper()
	page, err := os.ReadFile(path)
	Must(t, err)
	var blocks []string
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?) *```").FindAllSubmatch(page, -1) {
		blocks = append(blocks, string(match[1]))
	}
	return blocks
}
