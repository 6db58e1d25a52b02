package origin

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/plan"
)

// The routes that the parent serves to a child. The cluster's API has its own host name, so that its paths need no prefix.
const (
	jobRoute     = "parent/job"
	earlierRoute = "parent/earlier"
	dialRoute    = "parent/dial"
	answerRoute  = "parent/answer"
	clusterRoute = "cluster/"

	// weightHeader comes with an answer, so that the parent can reserve memory before it reads any of it.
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

// wireBundle is a bundle in a form that JSON can carry. Objects keep their file and line, but the positions of their fields are lost.
// So is ChartFolder, which is read only by commands that the controller does not run, such as "crds apply".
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

// The approximate memory that decoded JSON uses beyond its text. objectBytes is what the planner needs for each object.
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

// A load's findings and its error are limited, because the controller keeps them in memory until the release's state changes.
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
		for j := range f.Remedies {
			texts = append(texts, &f.Remedies[j].Value) // It may be the name and key of a Secret.
		}
		for _, text := range texts {
			*text = boundText(*text)
		}
	}
	return all
}

// boundText replaces a long text entirely. Cutting it could split a secret value, whose first half would then not be redacted.
func boundText(text string) string {
	if len(text) > maxTextBytes {
		return "(a text that is too long to show; 'dunnage render' shows it)"
	}
	return text
}
