package load

import (
	"context"

	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/form"
)

// formReader says how to read the sources of one form.
type formReader struct {
	// read returns the source's renderer. That is nil if the source is invalid, or if it only names other sources,
	// as a dunnage.yaml does: read then passes each of those to loader.add.
	read func(ctx context.Context, at folder.Path, e entry) (renderer, error)
	// These say which of an entry's settings the form uses.
	takesChartSettings, takesNamespace, takesWatchNamespaces bool
}

// readerOf lists the forms. A new form needs an entry here, a file like chart.go, and a rule in form.Of that recognises it.
func (l *loader) readerOf(as form.Form) formReader {
	return map[form.Form]formReader{
		form.Plain:         {read: l.readPlain},
		form.Kustomization: {read: l.readKustomization, takesNamespace: true},
		form.Chart:         {read: l.readChart, takesChartSettings: true},
		form.OLM:           {read: l.readOperator, takesWatchNamespaces: true},
		form.Project:       {read: l.readProject},
	}[as]
}

// takes reports whether the form uses every setting that an entry has.
func (r formReader) takes(e entry) bool {
	hasChartSettings := e.ForChart() || len(e.valueTexts) > 0
	if hasChartSettings && !r.takesChartSettings {
		return false
	}
	if e.Namespace != "" && !e.NamespaceIsOptional && !r.takesNamespace {
		return false
	}
	return len(e.WatchNamespaces) == 0 || r.takesWatchNamespaces
}

// addAs reads a file or folder as a source of the given form.
func (l *loader) addAs(ctx context.Context, as form.Form, at folder.Path, e entry) error {
	reader := l.readerOf(as)
	if e.hasOwnSettings && !reader.takes(e) {
		return e.refuse(at.Name+" does not take these settings",
			"watchNamespaces is for an OLM bundle, namespace for a kustomization, and the others are for a chart.")
	}
	r, err := reader.read(ctx, at, e)
	if err != nil || r == nil {
		return err
	}
	return l.addPart(ctx, at.Name, as, r)
}
