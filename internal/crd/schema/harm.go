package schema

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// judge checks one form of an object against each new version that it will meet.
// A version that neither stores the object nor is used to write it cannot harm it.
func (j *Judge) judge(ctx context.Context, f form) []Harm {
	var harms []Harm
	for name := range j.after {
		own := slices.Contains(f.versions, name)
		if hasWebhook(j.to) && !own {
			continue
		}
		if j.unchanged[name] && j.inherits(f, name) {
			continue
		}
		staysStored := own && stores(j.from, name) && !j.rewrites && !f.written
		willStore := name == j.storage || staysStored
		clientsUse := name == j.storage || !serves(j.to, j.storage) || slices.Contains(f.writers, name)
		willWrite := serves(j.to, name) && clientsUse
		if willStore || willWrite {
			harms = append(harms, j.losses(f, name, "")...)
		} else if name == j.preferred && !hasWebhook(j.to) {
			harms = append(harms, j.losses(f, name, "at the next write through "+name+", which kubectl prefers")...)
		}
		if willStore {
			harms = append(harms, j.defaults(f, name)...)
		}
		// Validation is most of the cost, so it is left out where it cannot fail.
		staysValid := j.lenient[name] && own && !f.written && j.inherits(f, name)
		if willWrite && !staysValid {
			harms = append(harms, j.violations(ctx, f, name)...)
		}
	}
	return harms
}

// inherits reports whether a version already meets the object in this form, so
// that what it does to it today is not the change's doing.
func (j *Judge) inherits(f form, name string) bool {
	switch {
	case j.before[name] == nil:
		return false
	case hasWebhook(j.from):
		return slices.Contains(f.versions, name)
	case name != j.storage && name == j.preferred && name != preferredOf(j.from):
		return false
	case name != j.storage:
		return true
	}
	return !j.exposesStorage() && !f.written
}

// losses returns the fields that the new schema of a version prunes. A value that is only a default is no loss.
func (j *Judge) losses(f form, name, detail string) []Harm {
	var set map[string]any
	defaulters := f.versions
	if j.inherits(f, name) {
		set, defaulters = j.before[name].pruned(f.content), append([]string{name}, defaulters...)
	} else {
		set = runtime.DeepCopyJSON(f.content)
	}
	for _, version := range defaulters {
		removeDefaults(set, j.before[version].structural)
	}
	var harms []Harm
	differ(set, j.after[name].pruned(set), j.after[name].structural, "", func(path string, _, kept any) {
		if kept == nil {
			harms = append(harms, Harm{Kind: Lost, Field: path, Detail: detail})
		}
	})
	return harms
}

// defaults returns the fields that read differently under the new defaults of a version.
func (j *Judge) defaults(f form, name string) []Harm {
	next := j.after[name]
	was, will := next.pruned(f.content), next.pruned(f.content)
	storedIn := f.versions
	if slices.Contains(storedIn, name) {
		storedIn = []string{name}
	}
	for _, version := range storedIn {
		// A read gives the defaults of the version that an object is stored in, and
		// does not say which values those are. A write stores them.
		defaultsAreStored := f.fresh && slices.Contains(f.writers, version)
		if !f.written && !defaultsAreStored {
			removeDefaults(will, j.before[version].structural)
		}
	}
	if j.inherits(f, name) {
		was = next.pruned(j.before[name].defaulted(was))
	}
	var harms []Harm
	differ(was, next.defaulted(will), next.structural, "", func(path string, value, _ any) {
		if value == nil {
			harms = append(harms, Harm{Kind: Defaulted, Field: path})
		} else {
			harms = append(harms, Harm{Kind: DefaultDiffers, Field: path})
		}
	})
	return harms
}

// violations returns the fields that a version rejects, but for those that fail
// the same check today.
func (j *Judge) violations(ctx context.Context, f form, name string) []Harm {
	content := f.content
	if name != j.storage && !hasWebhook(j.to) {
		content = j.after[j.storage].defaulted(runtime.DeepCopyJSON(content)) // Every read fills in the defaults of the storage version.
	}
	errs := j.after[name].faults(ctx, content, false)
	if len(errs) == 0 {
		return nil
	}
	known := sets.New[string]()
	for version, e := range j.before {
		sameShape := !hasWebhook(j.from) || slices.Contains(f.versions, version)
		// A version that becomes the storage version meets every object for the first time, so its old faults excuse nothing.
		becomesStorage := !hasWebhook(j.from) && name == j.storage && j.movesStorage()
		sameRole := version == name && !becomesStorage
		validatesToday := sameRole || slices.Contains(f.writers, version)
		if sameShape && validatesToday {
			for _, err := range e.faults(ctx, f.stored, true) {
				known.Insert(checkOf(err))
			}
		}
	}
	var harms []Harm
	for _, err := range errs {
		if !known.Has(checkOf(err)) {
			err.BadValue = field.OmitValueType{}
			p := problemOf(err)
			harms = append(harms, Harm{Kind: Invalid, Field: anyIndex(p.Field), Detail: p.String()})
		}
	}
	return harms
}

// checkOf names the check that a field fails, whatever the limit, pattern or
// values that it has. A CEL rule is known by its message.
func checkOf(err *field.Error) string {
	detail := err.Detail
	if err.Type != field.ErrorTypeInvalid && err.Type != field.ErrorTypeForbidden {
		detail = ""
	} else if _, keyword, ok := strings.Cut(detail, " in body "); ok {
		detail = keywordValue.ReplaceAllString(keyword, "")
	}
	return err.Field + " " + string(err.Type) + " " + detail
}

// keywordValue is the end of a schema's message, from where it gives the keyword's value.
var keywordValue = regexp.MustCompile(`(?s)( or equal to)? [-0-9'].*`)

// anyIndex turns "spec.ports[2].name" into "spec.ports[*].name".
func anyIndex(path string) string {
	before, rest, open := strings.Cut(path, "[")
	_, after, closed := strings.Cut(rest, "]")
	if !open || !closed {
		return path
	}
	return before + "[*]" + anyIndex(after)
}
