package schema_test

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	"pgregory.net/rapid"

	"dunnage.dev/dunnage/internal/crd/fence"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/crd/schema/crdtest"
)

func TestLossesAreWhatAWriteStoresTodayAndTheNextCRDDrops(t *testing.T) {
	const kept, both = "size: {type: integer}", "size: {type: integer}, tier: {type: string}"
	crd, v, root, converted := crdtest.CRD, crdtest.V, crdtest.Root, crdtest.Converted
	for name, test := range map[string]struct {
		from, to crdschema.CRD
		want     string
	}{
		"a field goes":       {crd(v("v1", both)), crd(v("v1", kept)), "v1 spec.tier"},
		"a field is added":   {crd(v("v1", kept)), crd(v("v1", both)), ""},
		"a limit tightens":   {crd(v("v1", kept)), crd(v("v1", "size: {type: integer, maximum: 3}")), ""},
		"the status shrinks": {crd(root("v1", "status: {type: object, properties: {"+both+"}}")), crd(root("v1", "status: {type: object}")), ""},
		"every served version": {crd(v("v1", both), v("v2", both), crdtest.Unserved(v("v3", both))),
			crd(v("v1", kept), v("v2", both), v("v3", both)), "v1 spec.tier, v2 spec.tier"},
		"storage never kept it": {crd(v("v2", kept), v("v1", both)), crd(v("v2", kept), v("v1", kept)), ""},
		"storage moves":         {crd(v("v1", both), v("v2", kept)), crd(v("v2", kept), v("v1", both)), "v1 spec.tier"},
		"a webhook converts it": {converted(crd(v("v1", both), v("v2", kept))), converted(crd(v("v2", kept))), ""},
		"behind a webhook":      {converted(crd(v("v2", both), v("v1", both))), converted(crd(v("v2", both), v("v1", kept))), "v1 spec.tier"},
		"unknown fields go": {crd(root("v1", "spec: {type: object, x-kubernetes-preserve-unknown-fields: true}")),
			crd(v("v1", kept)), "v1 spec.size.*, v1 spec.*"},
	} {
		var got []string
		for _, loss := range crdschema.Losses(test.from, test.to) {
			got = append(got, loss.Version+" "+loss.String())
		}
		if strings.Join(got, ", ") != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAFenceIsAValidCRDThatRefusesEveryLossAndLeavesNoTrace(t *testing.T) {
	crdtest.Check(t, 300, func(t *rapid.T) {
		spec := crdtest.Spec(t)
		from, to := crdtest.CRD(crdtest.WithSpec("v1", spec)), crdtest.CRD(crdtest.WithSpec("v1", crdtest.Changed(t, spec)))
		for _, crd := range []crdschema.CRD{from, to} {
			if problems, err := crdschema.Refusals(t.Context(), crd, nil); err != nil || len(problems) > 0 {
				return
			}
		}
		wide, err := crdschema.Bridge(from, to)
		if err != nil {
			t.Fatal(err)
		}
		f := fence.Fence{SetBy: "a test", Losses: crdschema.Losses(wide, to)}
		if f.Empty() {
			return
		}
		fenced, open := f.Raise(wide)
		if len(open) > 0 || !equality.Semantic.DeepEqual(fence.Lift(fenced), wide) || !crdschema.Compare(fenced, wide).Empty() {
			t.Fatalf("the fence leaves %v open, or leaves a trace", open)
		}
		fenced.Spec.Versions[0].AdditionalPrinterColumns = nil // Without its sign, the fence counts as part of the schema.
		if problems, err := crdschema.Refusals(t.Context(), fenced, nil); err != nil || len(problems) > 0 {
			t.Fatalf("the server would refuse the fence: %v, %v", problems, err)
		}
		judge, err := crdschema.NewJudge(wide, to, crdschema.JudgeOptions{})
		if err != nil {
			t.Fatal(err)
		}
		object := crdtest.Object(t, "v1", spec)
		problems, _ := crdschema.NewValidator(fenced).Validate(t.Context(), object, nil)
		harms, _ := judge.Object(t.Context(), object)
		if len(problems) == 0 && slices.ContainsFunc(harms, func(h crdschema.Harm) bool { return h.Kind == crdschema.Lost }) {
			t.Fatalf("the fence lets %v through, and it loses %v", object.Object, harms)
		}
	})
}
