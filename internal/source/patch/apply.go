package patch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/plan"
)

// hookKey is the annotation that makes a hook, and the start of the names of those that configure it.
const hookKey = "helm.sh/hook"

// Object is an object as the patches so far have left it.
type Object struct {
	bundle.Object
	// Original is the object as its source gave it. It is never changed.
	Original bundle.Object
	Deleted  bool
}

// Objects prepares the objects of a source for patches.
func Objects(originals []bundle.Object) []*Object {
	objects := make([]*Object, len(originals))
	for i, o := range originals {
		objects[i] = &Object{Object: o, Original: o}
	}
	return objects
}

// Changed reports whether the object differs from the original, or is deleted.
func (o *Object) Changed() bool { return o.Deleted || o.Unstructured != o.Original.Unstructured }

// Apply applies patches in order. An object without a namespace is taken to be in namespace. The error is the context's.
func Apply(ctx context.Context, patches []Patch, objects []*Object, namespace string) (findings plan.Findings, _ error) {
	s := newScope(objects, namespace)
	for _, p := range patches {
		matched := s.matching(p)
		if len(matched) == 0 {
			findings = append(findings, p.graded(s.unmatched(p)))
		}
		for _, o := range matched {
			err := p.applyTo(ctx, o)
			if err == nil {
				continue
			}
			refused, ok := errors.AsType[*refusal.Error](err)
			if !ok {
				return nil, err
			}
			refused.Finding.Ref = o.Ref()
			findings = append(findings, p.graded(refused.Finding))
			if !p.Optional {
				return findings, nil // The later patches may count on this one.
			}
		}
	}
	return findings, nil
}

func (p Patch) graded(f plan.Finding) plan.Finding {
	if p.Optional {
		f.Severity, f.Summary, f.Hint = plan.Warning, "for the old version, "+f.Summary, ""
	}
	return f
}

func (p Patch) applyTo(ctx context.Context, o *Object) error {
	before, _ := json.Marshal(o.Object.Object) // The parser gives only what JSON can express.
	var after []byte
	var err error
	if p.merge != nil {
		after, err = p.mergeInto(o.Unstructured)
	} else {
		after, err = p.operateOn(ctx, before)
	}
	if err != nil || bytes.Equal(before, after) {
		return err
	}
	if after == nil {
		o.Deleted = true
		return nil
	}
	parsed, findings, err := manifest.Parse(ctx, []manifest.File{{Name: "patched.json", Data: after}})
	if err != nil {
		return err
	}
	if refused, ok := errors.AsType[*refusal.Error](refusal.First(findings)); ok {
		return Refuse(p.origin, "the patch gives an object that is not valid: "+refused.Finding.Summary, "Correct the patch.")
	}
	if len(parsed) != 1 {
		return Refuse(p.origin, "the patch does not give one object", "To delete an object, use '$patch: delete'.")
	}
	p.keepHook(o.Unstructured, parsed[0].Unstructured)
	o.Locate = p.locateIn(o.Object, parsed[0].Object)
	o.Unstructured = parsed[0].Unstructured
	return nil
}

// operateOn applies a JSON patch with the library that kustomize uses. It takes one operation at a time, to name
// the one that fails, and because a few dozen "copy" operations can double an object until it fills the memory.
func (p Patch) operateOn(ctx context.Context, object []byte) ([]byte, error) {
	for i, operation := range p.operations {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		origin := p.locate(fmt.Sprintf("[%d]", i))
		path, _ := operation.Path() // takeOperations has checked it.
		err := recovering(func() (err error) {
			object, err = jsonpatch.Patch{operation}.Apply(object)
			return err
		})
		if err != nil {
			cause := "the object has no such place"
			if errors.Is(err, jsonpatch.ErrTestFailed) {
				cause = "the object has another value there"
			}
			return nil, Refuse(origin, fmt.Sprintf("operation %d of the JSON patch, %s %s, fails: %s", i+1, operation.Kind(), path, cause),
				"Render the source without the patch to see the object. In a path, a / within a key is written ~1.")
		}
		if len(object) > limit.DocumentBytes {
			return nil, limit.Exceeded(origin.String(), "the patch makes an object larger than the limit of %d MiB", limit.DocumentBytes>>20)
		}
	}
	return object, nil
}

// recovering turns a panic into an error. Both libraries do panic on some bad patches.
func recovering(call func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("the patch does not fit the object")
		}
	}()
	return call()
}

// keepHook puts back the annotations of a hook, unless the patch names them. A JSON patch that adds
// /metadata/annotations replaces the whole map, and would turn a Job that runs before an upgrade into an ordinary object.
func (p Patch) keepHook(before, after *unstructured.Unstructured) {
	if strings.Contains(strings.ReplaceAll(p.text, "~1", "/"), hookKey) {
		return
	}
	hook := map[string]string{}
	for key, value := range before.GetAnnotations() {
		if strings.HasPrefix(key, hookKey) {
			hook[key] = value
		}
	}
	if len(hook) > 0 && after.GetAnnotations()[hookKey] == "" {
		after.SetAnnotations(meta.Merged(after.GetAnnotations(), hook))
	}
}
