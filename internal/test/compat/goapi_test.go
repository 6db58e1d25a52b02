package compat_test

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/test/compat"
)

const module = "dunnage.dev/dunnage"

// documentedNames lists, for each public package, the Go names that the user docs and the example of a release show.
const documentedNames = `
.	New ErrRefused ErrNotFound
.	Client.Plan Client.Apply Client.Rollback Client.Delete Client.Forget Client.ApplyCRDs
.	Client.List Client.Status Client.History Client.Previous Client.APIs Client.ClusterAPIs
.	Options.Confirm Options.DryRun Options.OnEvent DeleteOptions.Options DeleteOptions.CRDs
.	Client.Test Notes Options.ShowSecrets
.	Client.CreateBackup Client.OpenBackup Client.ListBackups Client.DeleteBackups Client.Restore Client.MigrateCRDs
.	ListBackupFiles OpenBackupFile BackupNotFoundError ErrWithheld Backup.Info Backup.Export Backup.Each Backup.Omission
.	BackupOptions.Release BackupOptions.CRDs BackupOptions.Reason BackupOptions.Keep BackupOptions.Dir BackupOptions.Confirm
.	RestoreOptions.WithCRDs RestoreOptions.Overwrite RestoreOptions.Confirm RestoreOptions.DataOptions
.	MigrateOptions.Confirm MigrateOptions.DataOptions
.	DataOptions.Timeout DataOptions.DryRun DataOptions.Allow DataOptions.BackupDir DataOptions.OnProgress
source	Options.PlainHTTP ChartOptions.Regenerate
bundle	Bundle.Notes Object.ChartFolder ChartCRDs ChartTemplates
plan	BackupInfo.Location
source	Load Options.Release Options.Namespace Options.Cluster Options.Previous
bundle	Bundle.Memo Ref.Kind Ref.String
plan	API Release.Namespace Release.Name Plan.Steps Plan.Findings Step.Action Step.Ref Action.Writes Findings.Refused
plan	Result.Outcome Result.Plan Result.Findings Result.Backups Done Unchanged Planned Refused WentBack Stopped
api/v1	Release
`

// addGoAPI notes the type of each documented name that exists, and the value of a constant.
func addGoAPI(t *testing.T, s compat.Surface) {
	packages := publicPackages(t)
	for line := range strings.Lines(strings.TrimSpace(documentedNames)) {
		folder, names, _ := strings.Cut(line, "\t")
		pkg, err := packages.Import(path.Join(module, folder))
		if err != nil {
			t.Fatal(err)
		}
		for name := range strings.FieldsSeq(names) {
			if object := lookUp(pkg, name); object != nil {
				s.Add("Go "+pkg.Name()+"."+name, describe(object))
			}
		}
	}
}

// publicPackages reads types from the compiler's export data. A test that named them in code would be renamed along with them.
func publicPackages(t *testing.T) types.Importer {
	compat.Files(t, ".", "*.go") // Go's test cache sees the files that a test reads, but not those that `go list` reads.
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.ImportPath}}={{.Export}}",
		module, module+"/source", module+"/bundle", module+"/plan", module+"/api/v1")
	list.Stderr = os.Stderr
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for line := range strings.Lines(string(output)) {
		importPath, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		files[importPath] = file
	}
	return importer.ForCompiler(token.NewFileSet(), "gc", func(importPath string) (io.ReadCloser, error) {
		return os.Open(files[importPath])
	})
}

// lookUp finds Name or Type.Member, or returns nil.
func lookUp(pkg *types.Package, name string) types.Object {
	first, member, isMember := strings.Cut(name, ".")
	object := pkg.Scope().Lookup(first)
	if object != nil && isMember {
		object, _, _ = types.LookupFieldOrMethod(object.Type(), true, pkg, member)
	}
	return object
}

func describe(object types.Object) string {
	if constant, ok := object.(*types.Const); ok {
		return typeName(object.Type()) + "=" + constant.Val().String()
	}
	return typeName(object.Type())
}

// typeName spells a type with no white space, and without the names of parameters, on which no caller depends.
func typeName(t types.Type) string {
	function, ok := t.(*types.Signature)
	if !ok {
		return strings.ReplaceAll(types.TypeString(t, (*types.Package).Name), " ", "_")
	}
	list := func(tuple *types.Tuple) string {
		var names []string
		for variable := range tuple.Variables() {
			names = append(names, typeName(variable.Type()))
		}
		return "(" + strings.Join(names, ",") + ")"
	}
	return "func" + list(function.Params()) + list(function.Results())
}
