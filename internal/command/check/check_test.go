package check_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/check"
	loader "dunnage.dev/dunnage/internal/source/load"
	"dunnage.dev/dunnage/plan"
)

// A case is an archive with a source under new/, and perhaps others under old/
// and with/. Each line of its file "want" is a pattern for one line of the
// result, and the result has no others. The file "version" has --kube-version.
func TestCases(t *testing.T) {
	cases, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(cases) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, name := range cases {
		t.Run(strings.TrimSuffix(filepath.Base(name), ".txtar"), func(t *testing.T) {
			archive, err := txtar.ParseFile(name)
			must(t, err)
			dir := t.TempDir()
			must(t, txtar.Write(archive, dir))
			t.Chdir(dir)
			version, _ := os.ReadFile("version")
			got := run(t, strings.TrimSpace(string(version)), "new", "old", "with")
			want, err := os.ReadFile("want")
			must(t, err)
			for pattern := range strings.Lines(string(want)) {
				if i := slices.IndexFunc(got, regexp.MustCompile("^"+strings.TrimSpace(pattern)).MatchString); i >= 0 {
					got = slices.Delete(got, i, i+1)
				} else {
					t.Errorf("missing: %s", pattern)
				}
			}
			for _, line := range got {
				t.Errorf("unexpected: %s", line)
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// load returns nil for a location that does not exist.
func load(t *testing.T, location string, values ...string) *bundle.Bundle {
	t.Helper()
	b, _ := loadWithWarnings(t, location, values...)
	return b
}

func loadWithWarnings(t *testing.T, location string, values ...string) (*bundle.Bundle, plan.Findings) {
	t.Helper()
	if _, err := os.Stat(location); err != nil {
		return nil, nil
	}
	b, findings, err := loader.Locations(t.Context(), []string{location}, loader.Options{KubeVersion: "1.34.0", Publishing: true, Chart: loader.ChartOptions{ValueFiles: values}})
	if b == nil {
		t.Fatalf("%s: %v %v", location, findings, err)
	}
	return b, slices.DeleteFunc(findings, func(f plan.Finding) bool { return f.Severity != plan.Warning })
}

func subject(t *testing.T, b *bundle.Bundle, version string) *check.Subject {
	t.Helper()
	if b == nil {
		return nil
	}
	s, err := check.New(t.Context(), b, check.Options{KubeVersion: version})
	must(t, err)
	return s
}

// run returns a line for each finding and each CRD that is compared.
func run(t *testing.T, version, next, old, with string) (lines []string) {
	t.Helper()
	b, warnings := loadWithWarnings(t, next)
	s, before := subject(t, b, version), subject(t, load(t, old), version)
	findings, err := s.Findings(t.Context())
	must(t, err)
	findings = append(findings, warnings...)
	var samples *check.Samples
	if theirs := load(t, with); theirs != nil {
		var more plan.Findings
		samples, more, err = s.Sort(t.Context(), theirs.Objects, before)
		must(t, err)
		findings = append(findings, more...)
	}
	if before != nil {
		comparison, err := s.Against(t.Context(), before, samples)
		must(t, err)
		findings = append(findings, comparison.Findings...)
		for _, crd := range comparison.CRDs {
			lines = append(lines, fmt.Sprintf("%s %s", crd.Effect, crd.Name))
		}
	}
	for _, f := range findings {
		if f.Severity == plan.Warning && f.Ref.Name != "" && !slices.Contains(check.Acceptable(), f.Code) {
			t.Errorf("--allow would not take the warning %s", f.Code)
		}
		lines = append(lines, fmt.Sprintf("%s %s %s %s: %s %v %v %s", f.Severity, f.Code, f.Origin, f.Ref, f.Summary, f.Details, f.Affected, f.Hint))
	}
	return lines
}

func TestAcceptCoversWarningsAndIntendedLossesOnly(t *testing.T) {
	ref := bundle.Ref{Kind: "CustomResourceDefinition", Name: "a"}
	for _, test := range []struct {
		finding plan.Finding
		object  string
		want    plan.Severity
	}{
		{plan.Finding{Severity: plan.Warning, Code: "crd-narrows"}, "a", plan.Accepted},
		{plan.Finding{Severity: plan.Warning, Code: "crd-narrows"}, "b", plan.Warning},
		{plan.Finding{Severity: plan.Error, Code: "field-in-use"}, "a", plan.Accepted},
		{plan.Finding{Severity: plan.Error, Code: "stored-version-removed"}, "a", plan.Accepted},
		{plan.Finding{Severity: plan.Error, Code: "invalid-object"}, "a", plan.Error},
		{plan.Finding{Severity: plan.Error, Code: "forbidden"}, "a", plan.Error},
	} {
		test.finding.Ref = ref
		if got := check.Accept(plan.Findings{test.finding}, []plan.Permit{{Code: test.finding.Code, Object: test.object}})[0].Severity; got != test.want {
			t.Errorf("%s on %s: %s, want %s", test.finding.Code, test.object, got, test.want)
		}
	}
}
