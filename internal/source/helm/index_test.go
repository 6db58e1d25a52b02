package helm

import (
	"fmt"
	"strings"
	"testing"

	yaml2 "go.yaml.in/yaml/v2"
)

const sampleIndex = `apiVersion: v1
other:
  app:
  - {version: 0.0.1, urls: [wrong]}
entries:
  before:
  - annotations:
      notes: |
        app:
        - version: 9.0.0
    urls: &shared [before.tgz]
    version: 1.0.0
  app:
  - version: 2.0.0
    urls:
    - app-2.tgz

# A comment.
  - version: 1.0.0
    urls: [app-1.tgz]
  aliased:
  - {version: 1.0.0, urls: *shared}
  "quoted":
    - {version: 1.0.0, urls: [quoted.tgz]}
generated: today
`

func TestAnExcerptGivesWhatTheWholeIndexDoes(t *testing.T) {
	for _, text := range []string{sampleIndex, "\ufeff" + strings.ReplaceAll(sampleIndex, "\n", "\r\n"), `{"entries": {"app": [{"version": "1.0.0"}]}}`} {
		var whole struct{ Entries map[string][]indexEntry }
		if err := yaml2.Unmarshal([]byte(text), &whole); err != nil {
			t.Fatal(err)
		}
		for _, chart := range []string{"before", "app", "aliased", "quoted", "missing"} {
			if got, err := entriesOf([]byte(text), chart); err != nil || fmt.Sprint(got) != fmt.Sprint(whole.Entries[chart]) {
				t.Errorf("%s: got %v, %v; want %v", chart, got, err, whole.Entries[chart])
			}
		}
	}
	if got := string(excerpt([]byte(sampleIndex), "app")); strings.Contains(got, "before") || !strings.Contains(got, "app-1.tgz") {
		t.Errorf("the excerpt is:\n%s", got)
	}
}

func BenchmarkIndex(b *testing.B) {
	index := []byte("entries:\n")
	for chart := range 100 {
		index = fmt.Appendf(index, "  chart%d:\n", chart)
		for version := range 300 {
			index = fmt.Appendf(index, "  - version: 1.0.%d\n    digest: %064d\n    keywords: [a, b, c, d]\n    urls:\n    - chart.tgz\n", version, version)
		}
	}
	for name, chart := range map[string]string{"excerpt": "chart50", "whole": "missing"} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := entriesOf(index, chart); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
