package report

import (
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/command/check"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// changesShown is how many changes to one CRD the text lists.
const changesShown = 8

// Check is the result of a check. Its text leaves out Error, which is printed as a Failure.
type Check struct {
	Passed      bool   `json:"passed"`
	Objects     int    `json:"objects"`
	KubeVersion string `json:"kubeVersion,omitempty"`
	// CRDs is the comparison with an older bundle.
	CRDs     []check.CRDChange `json:"crds,omitzero"`
	Findings plan.Findings     `json:"findings"`
	Clusters []LiveCheck       `json:"clusters,omitempty"`
	Error    string            `json:"error,omitempty"`
	// Broken is set when the check could not be carried out, so that Error is the reason and not a verdict.
	Broken bool `json:"-"`
}

// LiveCheck is the part of a check that is about one cluster.
type LiveCheck struct {
	Cluster Cluster `json:"cluster"`
	check.Comparison
	// Error says why the cluster could not be checked.
	Error string `json:"error,omitempty"`
}

func (c LiveCheck) title() string {
	if c.Cluster.Context != "" {
		return c.Cluster.Context
	}
	return c.Cluster.Server
}

// AllFindings returns the bundle's findings, and those of every cluster.
func (d Check) AllFindings() plan.Findings {
	all := slices.Clone(d.Findings)
	for _, c := range d.Clusters {
		all = append(all, c.Findings...)
	}
	return all
}

// Tally counts the findings, as in "1 error, 2 warnings".
func (d Check) Tally() string {
	counts := map[plan.Severity]int{}
	for _, f := range d.AllFindings() {
		counts[f.Severity]++
	}
	var parts []string
	add := func(n int, text string) {
		if n > 0 {
			parts = append(parts, text)
		}
	}
	unread := len(slices.DeleteFunc(slices.Clone(d.Clusters), func(c LiveCheck) bool { return c.Error == "" }))
	add(unread, tally.Of(unread, "cluster")+" not checked")
	for _, severity := range []plan.Severity{plan.Error, plan.Warning} {
		add(counts[severity], tally.Of(counts[severity], string(severity)))
	}
	for _, severity := range []plan.Severity{plan.Accepted, plan.Unchecked} {
		add(counts[severity], fmt.Sprint(counts[severity], " ", severity))
	}
	if len(parts) == 0 {
		return "no findings"
	}
	return strings.Join(parts, ", ")
}

func (d Check) passedLine() string {
	if len(d.Clusters) > 0 {
		crds, clusters := tally.Of(len(d.Clusters[0].CRDs), "CRD"), tally.Of(len(d.Clusters), "cluster")
		return fmt.Sprintf("The check of %s on %s passed: %s.", crds, clusters, d.Tally())
	}
	return fmt.Sprintf("The check of %s for Kubernetes %s passed: %s.", tally.Of(d.Objects, "object"), d.KubeVersion, d.Tally())
}

func (d Check) print(p *page) {
	p.crdChanges(d.CRDs)
	if len(d.Clusters) > 1 {
		p.table("", d.fleet())
	}
	for _, c := range d.Clusters {
		if len(d.Clusters) == 1 || len(c.Findings) > 0 || c.Error != "" {
			p.gap()
			p.prose(indent, plain.of("On "), bold.of(c.Cluster.String()))
			p.gap()
		}
		if len(d.Clusters) == 1 {
			p.crdChanges(c.CRDs)
		}
		Failure{Findings: c.Findings, Error: c.Error}.print(p)
	}
	p.findings(d.Findings)
	p.gap()
	if d.Passed {
		p.prose("", green.strong().of(d.passedLine()))
	}
}

func (p *page) crdChanges(crds []check.CRDChange) {
	unchanged := 0
	for _, crd := range crds {
		if crd.Effect == check.Unchanged {
			unchanged++
			continue
		}
		p.line(bold.of(crd.Name), plain.of(": "), effectCell(crd))
		var rows [][]span
		shown, rest := listedChanges(crd)
		for _, c := range shown {
			rows = append(rows, []span{toneOf(c.Effect).of(effectWords(c.Effect)), plain.of(changeText(c))})
		}
		p.table(indent, rows)
		p.block(indent, faint, rest)
	}
	if unchanged > 0 {
		p.line(faint.of(tally.Of(unchanged, "CRD") + " unchanged"))
	}
}

// listedChanges returns the worst few changes, and a count of the others that are more than cosmetic.
func listedChanges(crd check.CRDChange) (shown []check.Change, rest string) {
	all := slices.DeleteFunc(slices.Clone(crd.Changes), func(c check.Change) bool { return c.Effect == check.Cosmetic })
	if len(all) <= changesShown+1 {
		return all, ""
	}
	narrowing := slices.DeleteFunc(slices.Clone(all[changesShown:]), func(c check.Change) bool { return c.Effect == check.Widens })
	return all[:changesShown], fmt.Sprintf("and %d more, %d of them narrowing; -o json lists all", len(all)-changesShown, len(narrowing))
}

// changeText adds the version to a change that is within one version.
func changeText(c check.Change) string {
	if c.Version == "" || c.WholeVersion {
		return c.Text
	}
	return c.Text + " (" + c.Version + ")"
}

func effectWords(e check.Effect) string { return strings.ReplaceAll(string(e), "-", " ") }

func toneOf(e check.Effect) tone {
	switch e {
	case check.Forbidden:
		return red
	case check.Narrows, check.Migrates, check.Removed:
		return yellow
	case check.Added, check.Widens:
		return green
	default:
		return faint
	}
}

func effectCell(crd check.CRDChange) span {
	text := effectWords(crd.Effect)
	if crd.Objects != nil {
		text += ", " + tally.Of(*crd.Objects, "object")
	}
	return toneOf(crd.Effect).of(text)
}

// fleet returns a row for each CRD, with a column for each cluster.
func (d Check) fleet() [][]span {
	rows, rowOf := [][]span{heading("CRD")}, map[string]int{}
	for column, c := range d.Clusters {
		rows[0] = append(rows[0], faint.of(c.title()))
		for _, crd := range c.CRDs {
			if rowOf[crd.Name] == 0 {
				rowOf[crd.Name] = len(rows)
				rows = append(rows, append([]span{bold.of(crd.Name)}, slices.Repeat([]span{red.of("not checked")}, len(d.Clusters))...))
			}
			cell := effectCell(crd)
			aboutCRD := slices.DeleteFunc(slices.Clone(c.Findings), func(f plan.Finding) bool { return f.Ref.Name != crd.Name })
			if n := Errors(aboutCRD); n > 0 {
				cell = red.of(cell.text + ", " + tally.Of(n, "error"))
			}
			rows[rowOf[crd.Name]][column+1] = cell
		}
	}
	if len(rows) == 1 {
		return nil
	}
	return rows
}
