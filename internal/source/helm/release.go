package helm

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/generated"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// memo is the chart's section of the bundle's memo: the state that one run stores for the next. It encodes to the same
// bytes when nothing has changed. Package provenance reads Release, Overrides, Encrypted, LookedUp and Made.
type memo struct {
	// Release is the name that the bundle was loaded for.
	Release string `json:"release"`
	// Overrides are the values that came from the command line.
	Overrides Values `json:"overrides,omitempty"`
	// Encrypted are those of all the values that SOPS had encrypted. Later runs hide them too.
	Encrypted Values `json:"encrypted,omitempty"`
	// LookedUp are the values that the chart has copied out of others' Secrets, in base64. Later runs hide them too.
	LookedUp []string `json:"lookedUp,omitempty"`
	// Input is the digest of the chart and all values, and Output that of the objects.
	Input  string `json:"input"`
	Output string `json:"output"`
	// Revision is what the templates saw as .Release.Revision.
	Revision int `json:"revision"`
	generated.Cache
	// Templates is the digest of the templates alone. It is set if they call a random function.
	Templates string `json:"templates,omitempty"`
	// Guarded are the APIs whose CRD the chart ships only while they are missing.
	Guarded []string `json:"guarded,omitempty"`
	// Made names the chart's objects, since the last bundle contains those of other sources too.
	Made []string `json:"made,omitempty"`
	// Regenerated are the entries of Settings.RegenerateOnce that have had their effect.
	Regenerated []string `json:"regenerated,omitempty"`
	// NullsRemove is set if a null in a chart's values.yaml has removed its subchart's default. A release that was
	// installed with those defaults keeps them until its chart or values change.
	NullsRemove bool `json:"nullsRemove,omitempty"`
}

// Settings say how to render a chart.
type Settings struct {
	Target *target.Target
	// Name, if set, is .Release.Name in place of the release's own.
	Name string
	// Values have a lower precedence than Overrides, and are not carried to the next run.
	Values    Values
	Overrides Overrides
	// Encrypted are those of Values and Overrides that SOPS had encrypted, in plain text.
	Encrypted Values
	// FromSecrets are those of Values that the controller has read from Secrets.
	FromSecrets Values
	// APIVersions are added to those of the cluster.
	APIVersions []string
	// Memo is the section that this chart stored in the last run, or nil.
	Memo []byte
	Now  time.Time
	// LastRunHadChart is set if the last run had any chart among its sources, even a different one.
	LastRunHadChart bool
	// Adopt is set if the run may take over from another installer.
	Adopt bool
	// Regenerate names the Secrets, each as NAME or NAME/KEY, whose values are generated again.
	// RegenerateOnce is for a controller, which repeats its settings: an entry counts only if the last run lacked it.
	Regenerate, RegenerateOnce []string
}

// Release is a chart with its values, ready to render.
type Release struct {
	chart    *Chart
	sites    []site
	target   *target.Target
	name     string
	values   Values
	revision int
	last     memo
	next     memo
	// lastObjects are the last run's, before any patch. They include those of the other sources, since a Secret may move into the chart.
	lastObjects  []bundle.Object
	apiQuestions apiQuestions
	// asksForEvent is false for a chart that renders the same in an install and in an upgrade.
	asksForEvent bool
	// elsewhere are the APIs whose CRDs come from the other sources.
	elsewhere target.APIs
	// asHelm3 is set once the chart has refused to be rendered as by Helm 4.
	asHelm3   bool
	validated bool
	warnings  plan.Findings
	// computed are the values as the templates get them, and tests are those of the last rendering.
	computed, fromSecrets Values
	tests                 []bundle.Object
	extraAPIs             []string

	// templates is the digest of the chart's templates.
	templates   string
	now         time.Time
	adopt       bool
	regenerate  []string
	regenerated sets.Set[string]
	// settled has the keys of the random calls that need not be matched with old values.
	settled sets.Set[string]
	// crds is nil until the first pass.
	crds *parsedCRDs
}

// Release resolves the values. If the chart and its values are those of the last run, it reuses that run's random results.
func (c *Chart) Release(ctx context.Context, s Settings) (*Release, error) {
	r := &Release{target: s.Target, name: s.Name, revision: s.Target.Previous.Revision + 1, now: s.Now, adopt: s.Adopt}
	r.fromSecrets, r.extraAPIs = s.FromSecrets, s.APIVersions
	if r.name == "" {
		r.name = s.Target.Release
	}
	if s.Memo != nil {
		if err := json.Unmarshal(s.Memo, &r.last); err != nil {
			return nil, fmt.Errorf("read the state that the last run stored for the chart %s: %w", c.Name, err)
		}
	}
	r.lastObjects = provenance.Unpatched(s.Target.Previous.Bundle, s.Target.Namespace)
	r.chart = new(*c)
	r.chart.files, r.sites = markSites(c.files)
	if err := r.continueFromHelm(ctx, s); err != nil {
		return nil, err
	}
	overrides, err := s.Overrides.resolve(r.last.Overrides, c.Location)
	if err != nil {
		return nil, err
	}
	r.values = s.Values.With(overrides)
	encoded, err := json.Marshal(r.values)
	if err != nil {
		return nil, err
	}
	files := append(slices.Clone(c.files), folder.File{Rel: "\x00" + r.name + "\x00" + s.Target.Namespace, Data: encoded})
	r.apiQuestions = apiQuestionsOf(files)
	r.asksForEvent = slices.ContainsFunc(files, func(f folder.File) bool { return mentionsEvent(f.Data) })
	r.next = memo{Release: s.Target.Release, Overrides: overrides, Input: digest(files)}
	r.next.NullsRemove = r.last.NullsRemove || r.next.Input != r.last.Input
	r.next.Results, r.next.Encrypted = generated.Results{}, s.Encrypted
	if s.Overrides.Reuse {
		r.next.Encrypted = r.last.Encrypted.With(s.Encrypted)
	}
	r.templates = digest(slices.DeleteFunc(slices.Clone(c.files), func(f folder.File) bool { return !templateFile.MatchString(f.Rel) }))
	r.next.Regenerated = s.RegenerateOnce
	r.regenerate = slices.Concat(s.Regenerate, sets.List(sets.New(s.RegenerateOnce...).Delete(r.last.Regenerated...)))
	if r.next.Input == r.last.Input && len(r.regenerate) == 0 {
		maps.Copy(r.next.Results, r.last.Results)
		dropExpiring(r.next.Results, s.Now)
	}
	r.settled = sets.KeySet(r.next.Results)
	return r, nil
}

// Render returns the chart's part of the bundle. otherAPIs are the APIs that the other sources define.
func (r *Release) Render(ctx context.Context, otherAPIs target.APIs) (*bundle.Bundle, plan.Findings, error) {
	r.elsewhere = otherAPIs
	out, err := r.renderRevision(ctx, otherAPIs)
	if errors.As(err, new(*refusal.Error)) && !r.asHelm3 {
		// The chart may have been written for Helm 3, which keeps the nulls of its values.yaml.
		r.asHelm3, r.validated = true, false
		if forHelm3, otherErr := r.renderRevision(ctx, otherAPIs); otherErr == nil {
			out, err = forHelm3, nil
		} else {
			r.asHelm3, r.validated = false, false
		}
	}
	if err != nil {
		return nil, nil, err
	}
	if len(out.objects) == 0 && !out.findings.Refused() {
		out.findings = append(out.findings, r.noObjects(out))
	}
	r.notePlaces(out)
	r.noteLookedUp(out)
	generated.Restore(out.tests, r.next.Placeholders)
	r.tests = out.tests
	r.next.Made = slices.Sorted(maps.Keys(r.byName(out.objects)))
	encoded, err := json.Marshal(r.next)
	return &bundle.Bundle{Objects: out.objects, Notes: out.notes, Memo: encoded}, slices.Concat(r.warnings, out.findings), err
}

// Details describes the chart as Render has last rendered it. The caller sets the key.
func (r *Release) Details() provenance.ChartDetails {
	details := provenance.ChartDetails{
		Chart:    bundle.Chart{Name: r.chart.Name, Version: r.chart.Version, AppVersion: r.chart.AppVersion},
		Location: r.chart.Location, Values: r.values, Computed: r.computed, Secret: r.fromSecrets.With(r.next.Encrypted),
	}
	for _, test := range r.tests {
		details.Tests = append(details.Tests, provenance.TestHook{Object: test.Object, Origin: test.Origin})
	}
	return details
}

// noObjects reports an empty rendering. Helm installs a chart that its values switch off, so that is an error only where
// the chart had objects, which the run would prune.
func (r *Release) noObjects(out *rendering) plan.Finding {
	f := plan.Finding{
		Severity: plan.Warning, Code: code.EmptySource, Origin: bundle.Origin{File: r.chart.Location},
		Summary: "contains no objects", Hint: "Check the chart's values.",
	}
	hadObjects := r.last.Output != "" && r.last.Output != out.digest()
	continuesFromHelm := r.revision > r.target.Previous.Revision+1
	if hadObjects || continuesFromHelm {
		f.Severity, f.Hint = plan.Error, "Check the chart's values. To remove a release, delete it."
	}
	return f
}

// renderRevision renders the chart for the next revision. A chart may print its revision, and that
// alone must not make a change, so a run with the same chart and values first tries to repeat the last one.
func (r *Release) renderRevision(ctx context.Context, otherAPIs target.APIs) (*rendering, error) {
	var warnings plan.Findings
	if r.next.Input == r.last.Input && r.last.Revision != r.revision {
		// An error is not final, since a chart may refuse to be installed over what it finds.
		repeated, err := r.renderAt(ctx, r.last.Revision, otherAPIs)
		if err == nil && r.next.Output == r.last.Output {
			differs, err := r.differsAsUpgrade(ctx, repeated)
			if err != nil || !differs {
				return repeated, err
			}
			warnings = plan.Findings{r.firstUpgradeWarning()}
		}
	}
	out, err := r.renderAt(ctx, r.revision, otherAPIs)
	if err != nil {
		return nil, err
	}
	out.findings = append(out.findings, warnings...)
	return out, nil
}

func (r *Release) renderAt(ctx context.Context, revision int, otherAPIs target.APIs) (*rendering, error) {
	r.next.Revision = revision
	out, err := r.renderKeepingSecrets(ctx, otherAPIs)
	if err != nil {
		return nil, err
	}
	if err := r.keepMadeOnce(ctx, out); err != nil {
		return nil, err
	}
	r.next.Output = out.digest()
	return out, nil
}

// digest is the same for either line ending, which git may choose by the machine.
func digest(files []folder.File) string {
	sum := sha256.New()
	for _, f := range files {
		data := withUnixLines(f.Data)
		sum.Write(fmt.Appendf(nil, "%q %d\n", f.Rel, len(data)))
		sum.Write(data)
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}
