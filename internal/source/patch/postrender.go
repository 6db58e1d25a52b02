package patch

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"slices"

	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/internal/source/program"
	"dunnage.dev/dunnage/plan"
)

// PostRender passes objects through a program, given with its arguments. It changes or deletes them as the program
// does, and returns those that the program adds. As under Helm 3, a chart's hooks and its crds/ folder are left out.
func PostRender(
	ctx context.Context, command []string, objects []*Object, namespace string, secrets *redact.Redactor,
) ([]bundle.Object, plan.Findings, error) {
	objects = slices.DeleteFunc(slices.Clone(objects), func(o *Object) bool {
		isChartHook := o.ChartFolder == bundle.ChartTemplates && o.GetAnnotations()[hookKey] != ""
		return o.Deleted || isChartHook || o.ChartFolder == bundle.ChartCRDs
	})
	var input bytes.Buffer
	for _, o := range objects {
		text, err := yaml.Marshal(o.Object.Object)
		if err != nil {
			return nil, nil, fmt.Errorf("write %s for the post-renderer: %w", o.Ref(), err)
		}
		fmt.Fprintf(&input, "---\n# Source: %s\n%s", bytes.Join(bytes.Fields([]byte(o.Origin.File)), []byte(" ")), text)
	}
	output, err := program.Run(ctx, command, input.Bytes())
	if ctx.Err() != nil {
		return nil, nil, ctx.Err()
	} else if err != nil {
		cause := secrets.Text(err.Error())
		return nil, nil, refusal.Explained(code.RenderFailed, command[0], "the post-renderer fails", cause, "Correct the program.")
	}
	file := manifest.File{Name: command[0], Data: output, Generated: true, LastKeyWins: true}
	if slices.ContainsFunc(objects, func(o *Object) bool { return o.ChartFolder != "" }) {
		file.ChartFolder = bundle.ChartTemplates
	}
	results, findings, err := manifest.Parse(ctx, []manifest.File{file})
	if err != nil || findings.Refused() {
		return nil, findings, err
	}
	if len(results) == 0 && len(objects) > 0 {
		return nil, findings, refusal.New(code.EmptySource, command[0], "the post-renderer prints no objects",
			"It must read the objects on standard input, and print them on standard output.")
	}
	return takeResults(objects, results, namespace), findings, nil
}

// takeResults gives each object the result that has its name, so that it keeps its origin. It returns the other results.
func takeResults(objects []*Object, results []bundle.Object, namespace string) (added []bundle.Object) {
	waiting := map[string][]*Object{}
	for _, o := range objects {
		name := provenance.ObjectName(o.Ref(), namespace)
		waiting[name], o.Deleted = append(waiting[name], o), true
	}
	for _, result := range results {
		name := provenance.ObjectName(result.Ref(), namespace)
		if len(waiting[name]) == 0 {
			added = append(added, result)
			continue
		}
		o := waiting[name][0]
		waiting[name], o.Deleted = waiting[name][1:], false
		if !reflect.DeepEqual(o.Object.Object, result.Object) {
			o.Unstructured = result.Unstructured
		}
	}
	return added
}
