package schema

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
)

// Compare returns how the spec of to differs from that of from.
func Compare(from, to CRD) Diff {
	from, to = defaulted(from), defaulted(to)
	changes := slices.Concat(compareIdentity(from, to), compareConversion(from, to))
	for i := range to.Spec.Versions {
		name := to.Spec.Versions[i].Name
		if versionOf(from, name) == nil {
			changes = append(changes, addedVersion(to, name))
		} else {
			changes = append(changes, compareVersion(from, to, name)...)
		}
	}
	for i := range from.Spec.Versions {
		if name := from.Spec.Versions[i].Name; versionOf(to, name) == nil {
			changes = append(changes, Change{Version: name, Effect: Narrows, Text: "- " + name, WholeVersion: true, Removes: true})
		}
	}
	if a, b := storageOf(from), storageOf(to); a != b {
		text := transition("storage version", a, b)
		changes = append(changes, Change{Field: "spec.versions", Effect: Narrows, Text: text, MovesStorage: true})
	}
	return Diff{Changes: append(changes, comparePreferred(from, to)...)}
}

// comparePreferred finds a new preferred version that lacks a stored field.
// Without a webhook, a write through a version drops the stored fields that it lacks.
func comparePreferred(from, to CRD) []Change {
	name := preferredOf(to)
	if hasWebhook(to) || name == "" || name == storageOf(to) || name == preferredOf(from) {
		return nil
	}
	for _, stored := range versionsWhere(from, stores) {
		if field, drops := dropped(rootOf(from, stored), rootOf(to, name), ""); drops {
			text := fmt.Sprintf("becomes the version that kubectl writes through, and lacks %s of %s", field, stored)
			return []Change{{Version: name, Field: field, Effect: Narrows, Text: text}}
		}
	}
	return nil
}

func compareIdentity(from, to CRD) []Change {
	var changes []Change
	check := func(field string, effect Effect, a, b string) {
		if a != b {
			changes = append(changes, Change{Field: "spec." + field, Effect: effect, Text: transition(field, a, b)})
		}
	}
	a, b := &from.Spec, &to.Spec
	check("group", Forbidden, a.Group, b.Group)
	check("scope", Forbidden, string(a.Scope), string(b.Scope))
	check("names.plural", Forbidden, a.Names.Plural, b.Names.Plural)
	check("names.kind", Forbidden, a.Names.Kind, b.Names.Kind)
	// A typed client cannot decode a list of another kind.
	check("names.listKind", Narrows, a.Names.ListKind, b.Names.ListKind)
	check("names.singular", Cosmetic, a.Names.Singular, b.Names.Singular)
	check("names.shortNames", Cosmetic, strings.Join(a.Names.ShortNames, ","), strings.Join(b.Names.ShortNames, ","))
	check("names.categories", Cosmetic, strings.Join(a.Names.Categories, ","), strings.Join(b.Names.Categories, ","))
	pruning := Narrows
	if b.PreserveUnknownFields {
		pruning = Forbidden
	}
	check("preserveUnknownFields", pruning, fmt.Sprint(a.PreserveUnknownFields), fmt.Sprint(b.PreserveUnknownFields))
	return changes
}

func compareConversion(from, to CRD) []Change {
	change := func(effect Effect, text string) []Change {
		return []Change{{Field: "spec.conversion", Effect: effect, Text: text}}
	}
	a, b := from.Spec.Conversion, to.Spec.Conversion
	if a.Strategy != b.Strategy {
		return change(Narrows, transition("conversion", string(a.Strategy), string(b.Strategy)))
	}
	hookA, hookB := ptr.Deref(a.Webhook, apiextensionsv1.WebhookConversion{}), ptr.Deref(b.Webhook, apiextensionsv1.WebhookConversion{})
	clientA := ptr.Deref(hookA.ClientConfig, apiextensionsv1.WebhookClientConfig{})
	clientB := ptr.Deref(hookB.ClientConfig, apiextensionsv1.WebhookClientConfig{})
	switch {
	case address(clientA) != address(clientB):
		return change(Narrows, transition("conversion webhook", address(clientA), address(clientB)))
	case !slices.Equal(hookA.ConversionReviewVersions, hookB.ConversionReviewVersions):
		before, after := strings.Join(hookA.ConversionReviewVersions, ","), strings.Join(hookB.ConversionReviewVersions, ",")
		return change(Narrows, transition("conversionReviewVersions", before, after))
	case !bytes.Equal(clientA.CABundle, clientB.CABundle):
		return change(Cosmetic, "conversion webhook's caBundle")
	}
	return nil
}

func address(c apiextensionsv1.WebhookClientConfig) string {
	if s := c.Service; s != nil {
		return fmt.Sprintf("%s/%s:%d%s", s.Namespace, s.Name, ptr.Deref(s.Port, 0), ptr.Deref(s.Path, ""))
	}
	return ptr.Deref(c.URL, "")
}

func addedVersion(to CRD, name string) Change {
	change := Change{Version: name, Effect: Widens, Text: "+ " + name, WholeVersion: true}
	if storage := storageOf(to); !hasWebhook(to) && serves(to, name) && name != storage {
		if field, drops := dropped(rootOf(to, name), rootOf(to, storage), ""); drops {
			change.Effect = Narrows
			change.Text += fmt.Sprintf(", whose %s cannot be stored in %s without a conversion webhook", field, storage)
		}
	}
	return change
}

// compareVersion compares a version that both CRDs have.
func compareVersion(from, to CRD, name string) []Change {
	a, b := versionOf(from, name), versionOf(to, name)
	var changes []Change
	add := func(effect Effect, text string) { changes = append(changes, Change{Effect: effect, Text: text}) }
	if a.Served != b.Served {
		text := transition("served", fmt.Sprint(a.Served), fmt.Sprint(b.Served))
		changes = append(changes, Change{Effect: widensIf(b.Served), Text: text, Removes: a.Served})
	}
	// Whether the status subresource is added or removed, a client's writes of the status stop working.
	if hasStatus(a) != hasStatus(b) {
		add(Narrows, sign(hasStatus(b))+"status subresource")
	}
	// A new scale subresource brings checks of the fields that it names.
	if x, y := scaleOf(a), scaleOf(b); (x == nil) != (y == nil) {
		add(Narrows, sign(y != nil)+"scale subresource")
	} else if !equality.Semantic.DeepEqual(x, y) {
		add(Narrows, "paths of the scale subresource")
	}
	for _, f := range without(a.SelectableFields, b.SelectableFields) {
		add(Narrows, "- selectable field "+f.JSONPath)
	}
	for _, f := range without(b.SelectableFields, a.SelectableFields) {
		add(Widens, "+ selectable field "+f.JSONPath)
	}
	if a.Deprecated != b.Deprecated {
		add(Cosmetic, transition("deprecated", fmt.Sprint(a.Deprecated), fmt.Sprint(b.Deprecated)))
	} else if !ptr.Equal(a.DeprecationWarning, b.DeprecationWarning) {
		add(Cosmetic, "deprecation warning")
	}
	if !slices.Equal(a.AdditionalPrinterColumns, b.AdditionalPrinterColumns) {
		changes = append(changes, Change{Effect: Cosmetic, Text: "printer columns", Minor: true})
	}
	changes = append(changes, compareSchemas(rootOf(from, name), rootOf(to, name)).Changes...)
	for i := range changes {
		changes[i].Version = name
	}
	return changes
}

// without returns the elements of a that b lacks.
func without[T comparable](a, b []T) []T {
	if slices.Equal(a, b) {
		return nil
	}
	has := make(map[T]bool, len(b))
	for _, x := range b {
		has[x] = true
	}
	return slices.DeleteFunc(slices.Clone(a), func(x T) bool { return has[x] })
}
