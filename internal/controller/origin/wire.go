package origin

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/plan"
)

// The child asks its parent for everything. The cluster's API is at a host of its own, so that its paths stay as they are.
const (
	jobRoute     = "parent/job"
	earlierRoute = "parent/earlier"
	dialRoute    = "parent/dial"
	answerRoute  = "parent/answer"
	clusterRoute = "cluster/"

	// weightHeader comes with an answer, so that the parent can make room before it reads any of it.
	weightHeader = "Dunnage-Weight"
)

// job is what a child is asked to do: to load the sources or, if there are probes, only to carry those out.
type job struct {
	Request    Request
	HasCluster bool
	// Revision and Previous are those of bundle.Previous.
	Revision int
	Previous *wireBundle
	Probes   []fetch.Probe
}

// answer is the outcome of a job.
type answer struct {
	Bundle   *wireBundle
	Findings plan.Findings
	Probes   []fetch.Probe
	// Rendered and LookedUp are those of load.Result.
	Rendered, LookedUp bool
	Unchanged          bool
	Error              string
}

// wireBundle is a bundle that JSON can carry. Its objects keep their file and line, and lose those of their fields.
type wireBundle struct {
	Rest    bundle.Bundle
	Objects []wireObject
}

type wireObject struct {
	Fields map[string]any
	Origin bundle.Origin
}

func toWire(b *bundle.Bundle) *wireBundle {
	if b == nil {
		return nil
	}
	w := &wireBundle{Rest: *b}
	w.Rest.Objects = nil
	for _, o := range b.Objects {
		w.Objects = append(w.Objects, wireObject{o.Object, o.Origin})
	}
	return w
}

func (w *wireBundle) bundle() *bundle.Bundle {
	if w == nil {
		return nil
	}
	b := w.Rest
	for _, o := range w.Objects {
		b.Objects = append(b.Objects, bundle.Object{Unstructured: &unstructured.Unstructured{Object: o.Fields}, Origin: o.Origin})
	}
	return &b
}

// What Go takes for decoded JSON beyond its text, roughly. The figure for an object is the planner's.
const (
	valueBytes    = 32
	emptyMapBytes = 48
	mapBytes      = 300
	objectBytes   = 2 << 10
)

// overhead estimates the memory that a bundle takes beyond its text. For a list of empty maps, that is 25 times the text.
func (w *wireBundle) overhead() (bytes int64) {
	if w == nil {
		return 0
	}
	for _, o := range w.Objects {
		bytes += objectBytes + overheadOf(o.Fields)
	}
	return bytes
}

func overheadOf(value any) int64 {
	bytes := int64(valueBytes)
	switch value := value.(type) {
	case map[string]any:
		if len(value) == 0 {
			return bytes + emptyMapBytes
		}
		bytes += mapBytes
		for _, item := range value {
			bytes += overheadOf(item)
		}
	case []any:
		for _, item := range value {
			bytes += overheadOf(item)
		}
	}
	return bytes
}

// The controller keeps a load's findings and its error for as long as the release stands so.
const (
	maxFindings, maxDetails = 100, 20
	maxTextBytes            = 4 << 10
)

// boundFindings keeps the first findings. If there are too many, errors come before the others.
func boundFindings(all plan.Findings) plan.Findings {
	if len(all) > maxFindings {
		isError := func(f plan.Finding) bool { return f.Severity == plan.Error }
		errs := slices.DeleteFunc(slices.Clone(all), func(f plan.Finding) bool { return !isError(f) })
		all = append(errs, slices.DeleteFunc(all, isError)...)[:maxFindings]
	}
	for i := range all {
		f := &all[i]
		f.Details = f.Details[:min(len(f.Details), maxDetails)]
		texts := []*string{&f.Summary, &f.Hint, &f.Field, &f.Origin.File, &f.Ref.Group, &f.Ref.Kind, &f.Ref.Namespace, &f.Ref.Name}
		for j := range f.Details {
			texts = append(texts, &f.Details[j])
		}
		for _, text := range texts {
			*text = boundText(*text)
		}
	}
	return all
}

// boundText leaves a long text out whole. If it were cut in the middle of a secret value, the first half would not be hidden.
func boundText(text string) string {
	if len(text) > maxTextBytes {
		return "(a text that is too long to show; 'dunnage render' shows it)"
	}
	return text
}
