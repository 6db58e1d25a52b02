package source_test

import (
	"os"
	"testing"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/source"
)

func TestObjectsKnowTheirFolderOfTheChart(t *testing.T) {
	inFolder(t, "")
	for _, c := range []struct{ dir, name string }{{"app", "app"}, {"app/charts/templates", "templates"}, {"packed", "packed"}} {
		write(t, c.dir+"/Chart.yaml", chartFile(c.name, "1.0.0"))
		write(t, c.dir+"/crds/templates/a.yaml", crd("Static"+c.name))
		write(t, c.dir+"/templates/crds/a.yaml", crd("Rendered"+c.name))
	}
	write(t, "app/charts/packed-1.0.0.tgz", pack(t, "packed", "packed"))
	write(t, "templates/crds/app.tgz", pack(t, "app", "app"))
	write(t, "templates/crds/plain.yaml", crd("Plain"))
	must(t, os.CopyFS("templates/crds/app", os.DirFS("app")))

	for _, location := range []string{"app", "templates/crds/app", "templates/crds/app.tgz"} {
		b := load(t, source.Options{}, location, "templates/crds/plain.yaml")
		for _, chart := range []string{"app", "templates", "packed"} {
			equal(t, find(t, b, "static"+chart+"s.example.com").ChartFolder, bundle.ChartCRDs)
			equal(t, find(t, b, "rendered"+chart+"s.example.com").ChartFolder, bundle.ChartTemplates)
		}
		equal(t, find(t, b, "plains.example.com").ChartFolder, "")
	}
}

func TestProvenanceReadsWhatTheLoadersStore(t *testing.T) {
	inFolder(t, operatorFiles("")+"-- app/Chart.yaml --\n"+chartFile("app", "1.0.0")+"-- app/templates/a.yaml --\n"+
		"{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: a{{ randAlpha 20 }}}}")
	options := set("user=admin")
	options.Release, options.Namespace = "shop", "store"
	b := load(t, options, "op", "app")
	p := provenance.Parse(b.Memo)
	equal(t, p.HelmRelease(), "shop")
	equal(t, p.ChartValues()[0]["user"], "admin")
	equal(t, len(p.Operators), 1)
	password := field(t, b, "db", ".stringData.password")
	equal(t, p.MayHaveGenerated(bundle.Ref{Kind: "Secret", Namespace: "store", Name: "db"}, "store", password), true)

	// A newer version of Dunnage may store a section for a form that this one does not know.
	b.Memo = append([]byte(`{"catalog/new":[1],`), b.Memo[1:]...)
	options.Chart = source.ChartOptions{ReuseValues: true}
	equal(t, field(t, load(t, after(b, 1, options), "op", "app"), "db", ".stringData.password"), password)
}
