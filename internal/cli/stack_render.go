package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/internal/command/stack/stackfile"
	"dunnage.dev/dunnage/internal/object/printable"
	"dunnage.dev/dunnage/plan"
)

// stackRenderFlags are the flags of stack render.
type stackRenderFlags struct {
	stackFlags
	format              choice
	namespace, account  string
	asStack, asReleases bool
}

func (a *app) stackRenderCommand() *cobra.Command {
	f := stackRenderFlags{format: choice{value: "yaml"}}
	cmd := &cobra.Command{
		Use:   "render FILE",
		Short: "Print a stack's objects in order, or the stack in another form",
		Long: `Print the objects of a stack's releases in order, each with its namespace. No
cluster is needed: a chart sees the kinds that the other releases define.
Secrets are printed with their values.

` + stackHelp,
		Example: `  dunnage stack render stack.yaml -e prod -l name=shop
  dunnage stack render stack.yaml --releases --service-account deployer
  helmfile build --embed-values | dunnage stack render - --stack > stack.yaml`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.check(); err != nil {
				return err
			}
			namespace := ""
			if cmd.Flags().Changed("namespace") { // Otherwise --stack leaves it to the command that reads its output.
				namespace = f.namespace
			}
			file, err := a.readStack(args[0], string(f.environment), namespace)
			if err != nil {
				return err
			}
			if f.asStack {
				return a.printStackFile(file)
			}
			a.progress.Begin("Loading", 0)
			objects, findings, err := f.objects(cmd.Context(), file)
			if err == nil {
				err = a.showFindings(findings)
			}
			if err != nil {
				return err
			}
			return a.printObjects(objects, f.format.value)
		},
	}
	f.bind(cmd)
	f.bindLoading(cmd)
	bindObjectsFormat(cmd, &f.format)
	cmd.Flags().BoolVar(&f.asStack, "stack", false, "print a stack file, as from a helmfile or for one environment")
	cmd.Flags().BoolVar(&f.asReleases, "releases", false, "print a Release object for each release, for the controller")
	cmd.Flags().StringVar(&f.account, "service-account", "", "with --releases, the `name` of the ServiceAccount that each one runs as")
	cmd.Flags().StringVar(&f.loading.KubeVersion, "kube-version", "", "Kubernetes `version` that a chart sees, such as 1.34.0")
	bindDefaultNamespace(cmd, &f.namespace)
	return cmd
}

func (f *stackRenderFlags) check() error {
	changesObjects := len(f.selectors) > 0 || f.format.value == "json" || f.loading.KubeVersion != ""
	switch {
	case f.asStack && f.asReleases:
		return usagef("--stack and --releases both ask for stdout")
	case f.asStack && changesObjects:
		return usagef("--stack prints the whole stack as YAML, and takes no --selector, --kube-version or -o json")
	case f.asReleases != (f.account != ""):
		return usagef("--releases and --service-account need each other")
	}
	return checkNamespace(f.namespace)
}

// objects returns the objects of the releases or, with --releases, a Release for each.
func (f *stackRenderFlags) objects(ctx context.Context, file *stackfile.File) (objects []bundle.Object, _ plan.Findings, _ error) {
	p, err := stack.Render(ctx, file.Stack, stack.Options{Selectors: f.selectors, Loading: f.loading})
	if err != nil {
		return nil, nil, err
	}
	if p.Refused() || !f.asReleases {
		for _, release := range p.Releases {
			objects = append(objects, release.Objects...)
		}
		return objects, p.AllFindings(), nil
	}
	releases, findings := file.AsReleases(p, f.account)
	for _, release := range releases {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(release)
		if err != nil {
			return nil, nil, fmt.Errorf("write the Release %s: %w", release.Name, err)
		}
		delete(content, "status")
		objects = append(objects, bundle.Object{Unstructured: &unstructured.Unstructured{Object: content}})
	}
	return objects, slices.Concat(p.AllFindings(), findings), nil
}

func (a *app) printStackFile(file *stackfile.File) error {
	data, findings, err := file.AsStackFile()
	if err == nil {
		err = a.showFindings(findings)
	}
	if err != nil {
		return err
	}
	return printable.WriteEscaped(a.Out, string(data))
}
