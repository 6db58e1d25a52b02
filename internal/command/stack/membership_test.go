package stack

import (
	"fmt"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/finding/code"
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
			marks[release.Release] = ms.markOf(release).String()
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
		"one that left as it got a name": {[]*Stack{ours, fileWith("shop", "default", "base/certs a/db")}, "[]", "[a/web]"},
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

func TestAReleaseThatMayBeAnotherStacksIsPrunedOnlyByName(t *testing.T) {
	t.Parallel()
	const all, fewer = "a/certs a/db a/web", "a/certs a/db"
	at := func(place, releases string) *Stack {
		s := fileWith("", "default", releases)
		s.Place = place
		return s
	}
	named := func(name, releases string) *Stack { return fileWith(name, "default", releases) }
	disabling := at("", all)
	disabling.Releases[2].Disabled = true
	for name, tc := range map[string]struct {
		runs    []*Stack
		refused bool
	}{
		"an edit of the file":                {[]*Stack{at("here", all), at("here", fewer)}, false},
		"another file of that name":          {[]*Stack{at("here", all), at("there", fewer)}, true},
		"what the other file added":          {[]*Stack{at("here", fewer), at("there", all), at("here", fewer)}, true},
		"what both files had":                {[]*Stack{at("here", all), at("there", all), at("here", all), at("here", fewer)}, true},
		"input from anywhere":                {[]*Stack{at("", all), at("", fewer)}, true},
		"a release that the input disables":  {[]*Stack{at("", all), disabling}, false},
		"a stack that has got a name":        {[]*Stack{at("", all), named("shop", all), named("shop", fewer)}, false},
		"a release that two named ones list": {[]*Stack{named("mail", "a/web"), named("shop", all), named("shop", all), named("shop", fewer)}, true},
	} {
		s, p := tc.runs[len(tc.runs)-1], &Plan{membership: membershipAfter(tc.runs)}
		pruned := membersOf(p.membership.left(s))
		if findings := unprovenPrunes(s, p, pruned); len(pruned) != 1 || findings.Refused() != tc.refused {
			t.Errorf("%s: %d are pruned, with %v", name, len(pruned), findings)
		}
		p.options.Allow = []plan.Permit{{Code: code.SuspiciousPrune, Object: "a/web"}}
		if findings := unprovenPrunes(s, p, pruned); findings.Refused() {
			t.Errorf("%s: the permit leaves %v", name, findings)
		}
	}
}
