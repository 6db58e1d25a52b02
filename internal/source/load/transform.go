package load

import (
	"context"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/source/patch"
)

// transformed is the objects of all parts, after the patches and the post-renderer.
type transformed struct {
	objects []bundle.Object
	// memo is the section provenance.PatchedKey, or nil.
	memo []byte
}

// transform applies the patches of each dunnage.yaml, then the caller's, and then the post-renderer.
// It leaves the parts as they are, and stops at the first of those that gives an error.
func (l *loader) transform(ctx context.Context) (t transformed, _ error) {
	byPart := map[*part][]*patch.Object{}
	for _, p := range l.parts {
		byPart[p] = patch.Objects(p.out.Objects)
	}
	objectsOf := func(parts []*part) (objects []*patch.Object) {
		for _, p := range parts {
			objects = append(objects, byPart[p]...)
		}
		return objects
	}
	for _, group := range append(slices.Clone(l.patching.ofProjects), projectPatches{l.patching.ofCaller, l.parts}) {
		if len(group.patches) == 0 {
			continue
		}
		findings, err := patch.Apply(ctx, group.patches, objectsOf(group.parts), l.target.Namespace)
		l.report(findings...)
		if err != nil || findings.Refused() {
			return t, err
		}
	}
	all := objectsOf(l.parts)
	added, err := l.postRender(ctx, all)
	if err != nil || l.findings.Refused() {
		return t, err
	}
	for _, o := range all {
		if !o.Deleted {
			t.objects = append(t.objects, o.Object)
		}
	}
	t.objects = append(t.objects, added...)
	if len(t.objects) == 0 && len(all) > 0 {
		l.report(refusal.New(code.EmptySource, l.parts[0].name, "the patches delete every object", "To remove a release, delete it.").Finding)
	}
	t.memo, err = l.originalsOf(all)
	return t, err
}

// postRender returns the objects that the post-renderer adds.
func (l *loader) postRender(ctx context.Context, objects []*patch.Object) ([]bundle.Object, error) {
	if len(l.opts.PostRenderer) == 0 {
		return nil, nil
	}
	for _, o := range objects {
		l.secrets.Add(o.Unstructured) // The program's messages may quote its input.
	}
	added, findings, err := patch.PostRender(ctx, l.opts.PostRenderer, objects, l.target.Namespace, l.secrets)
	l.report(findings...)
	return added, l.reportRefusal(err)
}

// originalsOf encodes the objects of charts that were changed or deleted. It returns nil if there are none.
func (l *loader) originalsOf(objects []*patch.Object) ([]byte, error) {
	patched := provenance.Patched{Originals: map[string]*unstructured.Unstructured{}}
	for _, o := range objects {
		if o.ChartFolder == "" || !o.Changed() {
			continue
		}
		patched.Originals[provenance.ObjectName(o.Original.Ref(), l.target.Namespace)] = o.Original.Unstructured
		if !o.Deleted {
			patched.Results = append(patched.Results, provenance.ObjectName(o.Ref(), l.target.Namespace))
		}
	}
	if len(patched.Originals) == 0 {
		return nil, nil
	}
	slices.Sort(patched.Results) // A repeated run gives the same bytes, although a chart may give its objects in another order.
	return json.Marshal(patched)
}
