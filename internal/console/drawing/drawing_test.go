package drawing

import (
	"fmt"
	"image"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/plan"
)

func TestAnyGraphHasEveryObjectOnceAndNoOverlap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		release, cyclic, grouped := &view.Release{}, rapid.Bool().Draw(t, "cyclic"), rapid.Bool().Draw(t, "grouped")
		n := rapid.IntRange(1, 30).Draw(t, "objects")
		for i := range n {
			kind := rapid.SampledFrom([]string{"Namespace", "Role", "Pod", "Service"}).Draw(t, "kind")
			release.Objects = append(release.Objects, plan.ObjectStatus{Ref: bundle.Ref{Kind: kind, Name: fmt.Sprint(i)}, Health: plan.Ready})
		}
		for _, pair := range rapid.SliceOfN(rapid.IntRange(0, n*n-1), 0, 60).Draw(t, "edges") {
			if from, to := pair/n, pair%n; cyclic || from < to {
				release.Edges = append(release.Edges, view.Edge{From: view.Node{Ref: release.Objects[from].Ref}, To: view.Node{Ref: release.Objects[to].Ref}, Reason: fmt.Sprint(pair % 5)})
			}
		}
		d, drawn := Draw(release, grouped, schema.GroupKind{Kind: "Pod"}), 0
		area := func(b *Box) image.Rectangle { return image.Rect(b.X, b.Y, b.X+b.Width, b.Y+b.Height) }
		for i, box := range d.Boxes {
			if drawn += box.Count; !area(box).In(image.Rect(0, 0, d.Width, d.Height)) {
				t.Fatalf("%+v is outside %d x %d", box, d.Width, d.Height)
			}
			for _, other := range d.Boxes[:i] {
				if area(box).Overlaps(area(other)) {
					t.Fatalf("%+v overlaps %+v", box, other)
				}
			}
		}
		if drawn != n {
			t.Fatalf("%d of %d objects are drawn", drawn, n)
		}
		for _, line := range d.Lines {
			if line.Label.Text == "" || line.Label.Y < line.To.Y || line.Label.Y > line.To.Y+line.To.Height || !cyclic && !grouped && line.From.X >= line.To.X {
				t.Fatalf("%+v to %+v, at %+v", line.From, line.To, line.Label)
			}
		}
	})
}

func TestAKindHasTheWorstHealthOfItsObjects(t *testing.T) {
	release := &view.Release{}
	for i, health := range []plan.Health{plan.Ready, plan.Failing, plan.Progressing} {
		release.Objects = append(release.Objects, plan.ObjectStatus{Ref: bundle.Ref{Kind: "Pod", Name: fmt.Sprint(i)}, Health: health})
	}
	if boxes := Draw(release, true, schema.GroupKind{}).Boxes; len(boxes) != 1 || boxes[0].Health != plan.Failing || boxes[0].Name != "1 of 3 ready" {
		t.Errorf("grouped: %+v", boxes[0])
	}
	if boxes := Draw(release, true, schema.GroupKind{Kind: "Pod"}).Boxes; len(boxes) != 3 {
		t.Errorf("an open kind has %d boxes", len(boxes))
	}
}

func TestALineBetweenKindsShowsItsFirstReasonsAsTheyAre(t *testing.T) {
	app := bundle.Ref{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "app"}
	release := &view.Release{Objects: []plan.ObjectStatus{{Ref: app}}}
	for i := range 1000 {
		secret := bundle.Ref{Kind: "Secret", Namespace: "shop", Name: fmt.Sprint("s", i)}
		release.Objects = append(release.Objects, plan.ObjectStatus{Ref: secret})
		release.Edges = append(release.Edges, view.Edge{From: view.Node{Ref: secret}, To: view.Node{Ref: app}, Reason: secret.String()})
	}
	reasons := Draw(release, true, schema.GroupKind{}).Lines[0].Reasons
	if len(reasons) != maxReasons+1 || reasons[0] != release.Edges[0].Reason || reasons[maxReasons] != "…" {
		t.Errorf("the line has the reasons %q", reasons)
	}
}
