package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fencedCode  = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCode  = regexp.MustCompile("`[^`\n]*`")
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	headingLine = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
	makeTarget  = regexp.MustCompile(`(?m)^([a-z][a-z-]*):`)
)

func checkout() fs.FS { return os.DirFS("../../..") }

func readWhole(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(checkout(), name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// readPage leaves out the blocks of code, which have neither links nor headings.
func readPage(t *testing.T, name string) string {
	t.Helper()
	return fencedCode.ReplaceAllString(readWhole(t, name), "")
}

func findPages(t *testing.T, patterns ...string) (pages []string) {
	t.Helper()
	for _, pattern := range patterns {
		found, err := fs.Glob(checkout(), pattern)
		if err != nil || len(found) == 0 {
			t.Fatalf("found no %s: %v", pattern, err)
		}
		pages = append(pages, found...)
	}
	return pages
}

// anchorsOf names a page's headings as GitHub does.
func anchorsOf(text string) (anchors []string) {
	seen := map[string]int{}
	for _, heading := range headingLine.FindAllStringSubmatch(text, -1) {
		words := notInAnchor.ReplaceAllString(linkTarget.ReplaceAllString(heading[1], ""), "")
		anchor := strings.ReplaceAll(strings.ToLower(words), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor = fmt.Sprint(anchor, "-", seen[anchor]-1)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}

func TestEveryLinkOfTheManualResolves(t *testing.T) {
	for _, page := range findPages(t, "*.md", "*/*.md", "docs/*/*.md") {
		for _, link := range linkTarget.FindAllStringSubmatch(inlineCode.ReplaceAllString(readPage(t, page), ""), -1) {
			if strings.Contains(link[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(link[1], "#")
			target := page
			if file != "" {
				target = path.Join(path.Dir(page), file)
			}
			if _, err := fs.Stat(checkout(), target); err != nil {
				t.Errorf("%s links to %s: %v", page, link[1], err)
			} else if anchor != "" && !slices.Contains(anchorsOf(readPage(t, target)), anchor) {
				t.Errorf("%s links to %s, which has no such heading", page, link[1])
			}
		}
	}
}

func TestTheManualNamesEveryPageAndTarget(t *testing.T) {
	readme, contributing := readPage(t, "README.md"), readPage(t, "CONTRIBUTING.md")
	for _, page := range findPages(t, "docs/tutorial.md", "docs/*/*.md") {
		if !strings.Contains(readme, "]("+page+")") {
			t.Errorf("README.md does not link to %s", page)
		}
	}
	for _, target := range makeTarget.FindAllStringSubmatch(readPage(t, "Makefile"), -1) {
		if !strings.Contains(contributing, "`make "+target[1]+"`") {
			t.Errorf("CONTRIBUTING.md does not name make %s", target[1])
		}
	}
}
