package helm

import (
	"context"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/engine"

	"dunnage.dev/dunnage/internal/source/generated"
)

// lookupFunc is the template function "lookup".
type lookupFunc func(apiVersion, kind, namespace, name string) (map[string]any, error)

// templates is one execution of a chart's templates. It adds the results of their random calls to Results.
type templates struct {
	Sites   []site
	Results generated.Results
	Lenient bool
}

// executed is the text of each template, and the calls whose results are in Results.
type executed struct {
	Texts map[string]string
	Calls []generated.Call
}

func (t templates) execute(ctx context.Context, parsed *chart.Chart, values common.Values, lookup lookupFunc) (executed, error) {
	r := &replay{results: t.Results}
	funcs := r.funcs(t.Sites)
	funcs["lookup"] = lookup
	if t.Lenient {
		funcs["fail"] = func(string) string { return "" }
		funcs["required"] = func(_ string, value any) any { return value }
	}
	texts, err := engine.Engine{CustomTemplateFuncs: funcs}.RenderWithContext(ctx, parsed, values)
	if err != nil {
		return executed{}, err
	}
	return executed{Texts: texts, Calls: r.calls}, nil
}
