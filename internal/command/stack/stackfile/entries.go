package stackfile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/source/load"
	"dunnage.dev/dunnage/plan"
)

func (r *reader) addEntry(e *entry, at place) {
	e.inDefaultNamespace = e.inDefaultNamespace || e.Namespace == ""
	e.namespaceIsOpen = e.Namespace == "" && !r.file.namespaceWasGiven
	e.at, e.Namespace = at, cmp.Or(e.Namespace, r.opts.Namespace)
	e.Locate = func(field string) bundle.Origin { return e.placeOf(field).origin() }
	r.file.entries = append(r.file.entries, e)
}

// makeReleases checks what a stack file and a helmfile have in common, and gives the stack a release for each entry.
func (r *reader) makeReleases() {
	seen := map[plan.Release]*entry{}
	for _, e := range r.file.entries {
		r.checkNames(e)
		if first := seen[e.id()]; first != nil && e.Name != "" {
			r.refuse(e.at, fmt.Sprintf("the release %s is given twice, first on line %d", e.id(), first.at.origin().Line),
				"Keep one of them, or give them different names or namespaces.")
		} else {
			seen[e.id()] = e
		}
		r.file.Releases = append(r.file.Releases, &stack.Release{
			Release: e.id(), Origin: e.at.origin(), Labels: e.Labels, Needs: r.needsOf(e), Disabled: !e.isEnabled(),
			Timeout: r.timeoutOf(e), NoWait: isFalse(e.Wait), NoHooks: isFalse(e.Hooks), Allow: r.permitsOf(e),
			InDefaultNamespace: e.inDefaultNamespace,
			Load: func(ctx context.Context, opts load.Options) (*bundle.Bundle, plan.Findings, error) {
				opts.Repositories = e.repositories
				return load.Project(ctx, &e.Project, r.file.dir, opts)
			},
		})
	}
}

func (r *reader) checkNames(e *entry) {
	if e.Name == "" {
		r.refuseMissing(e.at.key("name"), "a release needs a name", formatHint)
	} else if err := blob.CheckName(e.Name); err != nil {
		r.refuse(e.at.key("name"), err.Error(), "Rename the release.")
	}
	if len(validation.IsDNS1123Label(e.Namespace)) > 0 {
		r.refuse(e.at.key("namespace"), fmt.Sprintf("%q is not a valid namespace", e.Namespace),
			"Use at most 63 lower-case letters, digits and '-'.")
	}
}

// find returns the entry that NAME or NAMESPACE/NAME stands for, or reports why there is none.
func (r *reader) find(name string, at place) *entry {
	var found *entry
	matching, all := map[string]bool{}, map[string]bool{}
	for _, e := range r.file.entries {
		all[e.id().String()] = true
		if name == e.Name || name == e.id().String() {
			found, matching[e.id().String()] = e, true
		}
	}
	list := func(names map[string]bool) string { return strings.Join(slices.Sorted(maps.Keys(names)), ", ") }
	switch len(matching) {
	case 1:
		return found
	case 0:
		r.refuse(at, fmt.Sprintf("the stack has no release %q", name), "Its releases are "+list(all)+".")
	default:
		r.refuse(at, fmt.Sprintf("%q is the name of several releases", name), "Write one of "+list(matching)+".")
	}
	return nil
}

func (r *reader) needsOf(e *entry) (needs []stack.Need) {
	for i, name := range e.Needs {
		at := e.at.key("needs").item(i)
		switch needed := r.find(name, at); {
		case needed == nil:
		case needed.id() == e.id():
			r.refuse(at, fmt.Sprintf("the release %s needs itself", e.id()), "Remove this entry.")
		default:
			needs = append(needs, stack.Need{Release: needed.id(), Origin: at.origin()})
		}
	}
	return needs
}

func (r *reader) timeoutOf(e *entry) time.Duration {
	timeout, err := time.ParseDuration(e.Timeout)
	isValid := err == nil && timeout > 0
	if e.Timeout != "" && !isValid {
		r.refuse(e.at.key("timeout"), fmt.Sprintf("%q is not a length of time", e.Timeout), "Write it as 90s or 10m.")
	}
	return timeout
}

func (r *reader) permitsOf(e *entry) (permits []plan.Permit) {
	for i, text := range e.Allow {
		at := e.at.key("allow").item(i)
		name, object, _ := strings.Cut(text, "=")
		parts := strings.Split(object, "/")
		switch {
		case !slices.Contains(permit.Losses(), plan.Code(name)):
			r.refuseMissing(at, fmt.Sprintf("%q is not a finding that can be allowed", name),
				fmt.Sprintf("Write CODE=OBJECT, with one of %v.", permit.Losses()))
		case len(parts) > 3 || slices.Contains(parts, ""):
			r.refuse(at, name+" needs the object on which it is allowed", "Write "+name+"=[KIND/][NAMESPACE/]NAME.")
		default:
			permits = append(permits, plan.Permit{Code: plan.Code(name), Object: object})
		}
	}
	return permits
}

// inOrderOfLines sorts findings, and keeps one of those that an anchor repeats.
func inOrderOfLines(findings plan.Findings) plan.Findings {
	slices.SortStableFunc(findings, func(a, b plan.Finding) int { return cmp.Compare(a.Origin.Line, b.Origin.Line) })
	return slices.CompactFunc(findings, func(a, b plan.Finding) bool { return a.Origin == b.Origin && a.Summary == b.Summary })
}
