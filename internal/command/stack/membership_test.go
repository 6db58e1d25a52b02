package stack

import (
	"fmt"
	"strings"
	"testing"

	"dunnage.dev/dunnage/plan"
)

// fileWith returns a stack with releases written as NAMESPACE/NAME, or as NAME for one that takes the command's namespace.
func fileWith(name, namespace, releases string) *Stack {
	s := &Stack{Name: name, File: "helmfile.yaml", DefaultNamespaces: []string{namespace}}
	for text := range strings.FieldsSeq(releases) {
		release := &Release{Release: plan.Release{Namespace: namespace, Name: text}, InDefaultNamespace: true}
		if own, name, ok := strings.Cut(text, "/"); ok {
			release = &Release{Release: plan.Release{Namespace: own, Name: name}}
		}
		s.Releases = append(s.Releases, release)
	}
	return s
}

// membershipAfter runs stacks in turn, and returns what the last one finds.
func membershipAfter(runs []*Stack) (ms membership) {
	marks := map[plan.Release]string{}
	for _, s := range runs {
		var summaries []plan.Summary
		for release, mark := range marks {
			summaries = append(summaries, plan.Summary{Release: release, Stack: mark})
		}
		ms = membershipOf(s, summaries)
		for _, release := range s.Releases {
			marks[release.Release] = ms.markOf(release)
		}
	}
	return ms
}

func TestOnlyAStacksOwnReleasesCanLeaveIt(t *testing.T) {
	t.Parallel()
	prod, staging := fileWith("shop", "prod", "base/certs db web"), fileWith("shop", "staging", "base/certs db web")
	ours, theirs := fileWith("", "default", "base/certs a/db a/web"), fileWith("", "default", "base/certs b/mail")
	for name, tc := range map[string]struct {
		runs           []*Stack
		left, doubtful string
	}{
		"one file in two namespaces":     {[]*Stack{prod, staging}, "[]", "[]"},
		"one that leaves in one of them": {[]*Stack{prod, staging, fileWith("shop", "prod", "base/certs db")}, "[prod/web]", "[]"},
		"one with its own namespace":     {[]*Stack{prod, fileWith("shop", "staging", "db web")}, "[base/certs]", "[]"},
		"two files that share a release": {[]*Stack{ours, theirs}, "[]", "[a/db a/web]"},
		"the first of those again":       {[]*Stack{ours, theirs, ours}, "[]", "[]"},
		"the second of those again":      {[]*Stack{ours, theirs, ours, theirs}, "[]", "[]"},
		"one release replaced":           {[]*Stack{ours, fileWith("", "default", "base/certs a/db a/shop")}, "[a/web]", "[]"},
	} {
		ms := membershipAfter(tc.runs)
		var left []plan.Release
		for _, release := range ms.left(tc.runs[len(tc.runs)-1]) {
			left = append(left, release.Release)
		}
		if fmt.Sprint(left) != tc.left || fmt.Sprint(ms.doubtful) != tc.doubtful {
			t.Errorf("%s: %v have left, and %v are doubtful", name, left, ms.doubtful)
		}
	}
}

func TestAWrongFilesOwnReleasesDoNotExcuseAPrune(t *testing.T) {
	t.Parallel()
	wrong := fileWith("platform", "default", "b/mail b/chat")
	p := &Plan{membership: membershipAfter([]*Stack{fileWith("platform", "default", "a/db a/web"), wrong})}
	if findings := suspiciousPrune(p, membersOf(p.membership.left(wrong)), membersOf(wrong.Releases)); !findings.Refused() {
		t.Errorf("got %v", findings)
	}
}
