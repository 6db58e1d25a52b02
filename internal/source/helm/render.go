package helm

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/generated"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/internal/source/misplaced"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

const notesFile = "NOTES.txt"

var (
	templatePlace = regexp.MustCompile(`([^\s(:]+/templates/[^\s:]+):(\d+)(?::\d+)?`)
	errorLead     = regexp.MustCompile(`^(?:(?:execution|parse) error at \([^)]*\):|\S+:\d+:\d+\n\s*executing "[^"]*" at)\s*`)
	// A schema's message quotes the value, which may be a secret.
	quotedValue = regexp.MustCompile(`(?m)(at '[^']*': )'.*' (does not match pattern|is not valid [\w-]+)(:.*)?`)
)

// rendering is the output of one pass over the templates.
type rendering struct {
	// texts has the output of each template.
	texts   map[string]string
	objects []bundle.Object
	// tests are the hooks that only "dunnage test" runs. They are not among the objects.
	tests    []bundle.Object
	findings plan.Findings
	notes    string
	apis     target.APIs
	// found are the objects that "lookup" has found by name.
	found []bundle.Ref
	// secrets are the Secrets that it has found, by name or in a list.
	secrets []foundSecret
	calls   []generated.Call
}

// digest does not depend on the order of the objects.
func (out *rendering) digest() string {
	texts := make([][]byte, len(out.objects))
	eachInParallel(len(texts), func(i int) {
		texts[i], _ = record.Canonical(out.objects[i].Unstructured) // The parser gives only what JSON can express.
	})
	slices.SortFunc(texts, bytes.Compare)
	sum := sha256.New()
	for i, text := range texts {
		if i > 0 {
			sum.Write([]byte("\n"))
		}
		sum.Write(text)
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// contentOf is the same for two objects only if they are equal.
func contentOf(o bundle.Object) string { return record.Digest(o.Unstructured) }

// pass is what differs between the renderings of one release.
type pass struct {
	apis target.APIs
	// lenient makes the rendering ignore "fail" and "required".
	lenient bool
	// hidden are objects that "lookup" does not find.
	hidden []bundle.Ref
	// results, if set, are used in place of the release's cached random results.
	results generated.Results
	// event, if set, is what .Release says in place of what its revision implies.
	event event
	// earlier, if set, is the pass's result if the templates give the same texts as they did for it. That saves parsing them.
	earlier *rendering
}

func (r *Release) render(ctx context.Context, p pass) (*rendering, error) {
	parsed, values, err := r.prepare(ctx, p)
	if err != nil {
		return nil, err
	}
	crds := r.parseCRDs(ctx, parsed)
	var readErr error
	if p.results == nil {
		p.results = r.next.Results
	}
	out := &rendering{apis: p.apis}
	t := templates{Sites: r.sites, Results: p.results, Lenient: p.lenient}
	done, err := t.execute(ctx, parsed, values, func(apiVersion, kind, namespace, name string) (found map[string]any, _ error) {
		found, readErr = r.target.Lookup(ctx, apiVersion, kind, namespace, name)
		r.addHelmMarks(found)
		if apiVersion == "v1" && kind == "Secret" {
			out.secrets = append(out.secrets, secretsIn(found)...)
		}
		if name == "" || len(found) == 0 {
			return found, readErr
		}
		ref := bundle.Object{Unstructured: &unstructured.Unstructured{Object: found}}.Ref()
		if slices.Contains(p.hidden, ref) {
			return map[string]any{}, nil
		}
		out.found = append(out.found, ref)
		return found, nil
	})
	if err != nil {
		return nil, cmp.Or(readErr, r.failure(err))
	}

	if p.earlier != nil && maps.Equal(done.Texts, p.earlier.texts) {
		return p.earlier, nil
	}
	out.texts, out.calls = done.Texts, done.Calls
	out.notes = done.Texts[parsed.Name()+"/templates/"+notesFile]
	rendered, err := r.renderedFiles(done.Texts)
	if err != nil {
		return nil, err
	}
	fromTemplates, findings, err := manifest.Parse(ctx, rendered)
	if err != nil {
		return nil, err
	}
	out.objects, out.findings, err = crds.result()
	if err != nil {
		return nil, err
	}
	out.objects, out.findings = append(out.objects, fromTemplates...), append(out.findings, findings...)
	out.tests = slices.DeleteFunc(slices.Clone(out.objects), func(o bundle.Object) bool { return !isTest(o) })
	out.objects = slices.DeleteFunc(out.objects, isTest)
	r.numberHooks(out)
	r.dropCopies(out)
	if r.target.Config == nil {
		return out, nil // With nothing to install, the objects are shown and checked as the chart has them.
	}
	dropped, err := misplaced.Drop(ctx, out.objects, r.target)
	if err != nil {
		return nil, err
	}
	fromCustom, err := misplaced.DropFromCustomResources(ctx, out.objects, r.target, r.elsewhere)
	out.findings = slices.Concat(out.findings, dropped, fromCustom)
	return out, err
}

// renderedFiles returns the output of the templates as manifests. It refuses output that is past the limits on a source.
func (r *Release) renderedFiles(texts map[string]string) ([]manifest.File, error) {
	var files []manifest.File
	tally := limit.Tally{Source: r.chart.Location}
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if err := tally.Add(r.fileName(name), 0, int64(len(texts[name]))); err != nil {
			return nil, err
		}
		if !strings.HasSuffix(name, notesFile) {
			files = append(files, manifest.File{
				Name: r.fileName(name), Data: documents(texts[name]), Generated: true, LastKeyWins: true, ChartFolder: bundle.ChartTemplates,
			})
		}
	}
	return files, nil
}

// prepare returns the chart with its enabled dependencies, and all that its templates see.
func (r *Release) prepare(ctx context.Context, p pass) (*chart.Chart, common.Values, error) {
	if r.chart.Type == "library" {
		return nil, nil, refusal.New(code.InvalidSource, r.chart.Location, "is a library chart, which installs nothing",
			"Name a chart that uses it.")
	}
	caps, err := r.capabilities(ctx, p.apis)
	if err != nil {
		return nil, nil, err
	}
	parsed, err := r.chart.parse()
	if err != nil {
		return nil, nil, err
	}
	values, err := r.scope(parsed, r.options(p.event), caps)
	if err == nil && !r.validated {
		merged, _ := values["Values"].(common.Values)
		if err := r.refuseCiphertext(merged); err != nil {
			return nil, nil, err
		}
		r.computed = Values(merged).With(nil) // A template may change its values.
		s := &schemas{ctx: ctx, fetcher: r.chart.fetcher, onDisk: r.chart.onDisk}
		if faults := s.faults(parsed, merged); s.readErr != nil {
			return nil, nil, s.readErr
		} else if faults != "" {
			err = errors.New("they do not fit the schema of\n" + faults)
		}
	}
	if err != nil {
		cause := quotedValue.ReplaceAllString(r.withoutSecrets(err), "${1}the value $2")
		return nil, nil, refusal.Explained(code.InvalidValues, r.chart.Location, "does not take its values", cause, "Correct the values.")
	}
	r.validated = true
	return parsed, values, nil
}

// documents rewrites the separators that Helm accepts as those of YAML, and keeps line numbers where it can.
// Helm cuts at "---" whatever follows it, and drops the space before a document.
func documents(text string) []byte {
	const space, separator = " \t\n\f\r", "---"
	out := make([]byte, 0, len(text)+1)
	// skip drops the white space at the start of the text, and keeps its line breaks. It reports whether a line starts after it.
	skip := func(leastBreaks int) (startsLine bool) {
		rest := strings.TrimLeft(text, space)
		skipped := text[:len(text)-len(rest)]
		out, text = append(out, strings.Repeat("\n", max(leastBreaks, strings.Count(skipped, "\n")))...), rest
		return strings.HasSuffix(skipped, "\n")
	}
	startsLine := skip(0)
	for text != "" {
		if startsLine && strings.HasPrefix(text, separator) {
			out, text = append(out, separator...), text[len(separator):]
			startsLine = skip(1)
			continue
		}
		end := len(text)
		if i := strings.Index(text, "\n"+separator); i >= 0 {
			end = i + 1
		}
		out, text, startsLine = append(out, text[:end]...), text[end:], true
	}
	return out
}

// hookOf returns nil for an object that is not a hook.
func hookOf(o bundle.Object) *meta.Hook {
	hints, _ := meta.HintsOf(o) // The planner reports a bad hint.
	return hints.Hook
}

func isTest(o bundle.Object) bool {
	hook := hookOf(o)
	return hook != nil && !slices.ContainsFunc(hook.Phases, func(phase string) bool { return !strings.HasPrefix(phase, "test") })
}

// fileName turns Helm's name for a file, which starts with the chart's, into the user's.
func (r *Release) fileName(name string) string {
	_, rel, _ := strings.Cut(name, "/")
	return folder.Below(r.chart.Location, rel)
}

func (r *Release) failure(err error) error {
	message := siteSuffix.ReplaceAllString(r.withoutSecrets(err), "$1")
	cause := strings.TrimSpace(errorLead.ReplaceAllString(message, ""))
	if first, rest, _ := strings.Cut(cause, "\n"); strings.HasSuffix(strings.TrimSpace(first), ":") {
		cause = strings.TrimSpace(first) + " " + strings.TrimSpace(rest) // Such a line only introduces the next.
	}
	refused := refusal.Explained(code.RenderFailed, r.chart.Location, "the template fails", cause, "Correct the values, or the template.")
	if at := templatePlace.FindStringSubmatch(message); at != nil {
		refused.Finding.Origin.File = r.fileName(at[1])
		refused.Finding.Origin.Line, _ = strconv.Atoi(at[2])
	}
	return refused
}

// withoutSecrets redacts the text of an error that may quote a secret value.
// The caller could not do that: a load that fails gives it no bundle to learn the secrets from.
func (r *Release) withoutSecrets(err error) string {
	secrets := redact.New()
	secrets.AddValues(r.values)
	secrets.AddEncrypted(r.next.Encrypted)
	return secrets.Text(err.Error())
}
