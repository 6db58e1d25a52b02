package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/command/doctor/trace"
	"dunnage.dev/dunnage/internal/crd/ownerrefs"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/crd/versions"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/served"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// retriedKey is the annotation that retryDeletion changes.
const retriedKey = "dunnage.dev/deletion-retried"

// detachment is how a CRD can do without its conversion webhook. With the strategy None the server changes only apiVersion,
// and prunes what the other version's schema lacks. So only the versions that are shaped like the stored objects stay served.
type detachment struct {
	// stored is the version in which all the objects are stored. It is empty if they are in several.
	stored string
	count  int
	// Removal has the versions that stay served, and those that do not.
	versions.Removal
}

// removeConversion makes a CRD work without its conversion webhook, and loses no field in doing so.
func (f *fixing) removeConversion(ctx context.Context, finding Finding, c caller, _ []*trace.Fault) ([]Step, plan.Findings, error) {
	crd, err := crdschema.Parse(c.read)
	if err != nil {
		return nil, nil, err
	}
	d, err := f.planDetachment(ctx, crd)
	if err != nil {
		return nil, nil, err
	}
	// The backup of the custom resources has their CRD.
	g, err := f.passGate(ctx, finding, impact.Target{Object: c.Object, Action: impact.Overwrite, Backup: impact.Never})
	if err != nil {
		return nil, nil, err
	}
	findings := g.findings
	if d.stored == "" && !hasOneShape(crd) {
		findings = append(findings, f.unlessAllowed(code.RewriteLoses, c.Ref(),
			"its objects are stored in versions with different schemas, so without the webhook they cannot be backed up, and lose fields",
			remedy.Do("Bring the webhook back, if only for long enough to run `dunnage crds migrate`")))
	}
	steps := []Step{g.backUpKind(crd, d)}
	if len(d.Versions) > 0 && d.count > 0 {
		move, ofMove, err := f.moveOwnerReferences(ctx, d.Removal)
		if err != nil {
			return nil, nil, err
		}
		steps, findings = append(steps, move), append(findings, ofMove...)
	}
	detach := Step{
		Summary: "set the conversion strategy of " + c.Ref().String() + " to None", needs: []model.Permission{permissionOn(c.Kind, "", "update")},
		run: func(ctx context.Context) error { return g.detach(ctx, c, crd, d) },
	}
	if len(d.Versions) > 0 {
		findings = append(findings, f.runningController(ctx, finding, d)...)
		detach.Details = []string{fmt.Sprintf("the objects are stored in %s, so %s, where they would lose fields, stops being served",
			d.stored, strings.Join(d.Versions, " and "))}
	}
	return append(steps, g.steps(detach)...), findings, nil
}

// runningController refuses to stop serving versions under a controller that may use them. It could also write the old
// owner references back, and the garbage collector would then delete its dependents.
func (f *fixing) runningController(ctx context.Context, finding Finding, d detachment) plan.Findings {
	controller, err := finding.traced().KindController(ctx, d.Kind)
	if err != nil {
		return plan.Findings{unchecked(finding.Ref, "whether its controller still runs", err).Finding}
	}
	if !controller.IsAlive() {
		return nil
	}
	summary := fmt.Sprintf("its controller %s, and may need %s", describe(controller.Program), strings.Join(d.Versions, " or "))
	instead := remedy.Do("Put the webhook's Service back, or stop the controller")
	return plan.Findings{f.unlessAllowed(code.NoBackend, finding.Ref, summary, instead)}
}

func (f *fixing) planDetachment(ctx context.Context, crd *meta.CRD) (d detachment, err error) {
	kind := catalog.OfCRD(crd)
	d.Kind = kind
	for _, version := range kind.Versions {
		d.count, err = f.countStoredIn(ctx, crd, version)
		if kube.WebhookDown(err) {
			continue
		}
		if err != nil {
			return d, fmt.Errorf("read the objects of %s: %w", crd.Name, err)
		}
		d.stored, d.Kind.Versions = version, []string{version}
		for _, other := range kind.Versions {
			switch {
			case other == version:
			case haveOneShape(crd, version, other):
				d.Kind.Versions = append(d.Kind.Versions, other)
			default:
				d.Versions = append(d.Versions, other)
			}
		}
		break
	}
	return d, nil
}

// countStoredIn counts a CRD's objects, and fails for want of the webhook unless they are all stored in this version.
// A list does not show that: the server's cache has the objects that were converted while the webhook ran.
func (f *fixing) countStoredIn(ctx context.Context, crd *meta.CRD, version string) (count int, _ error) {
	resource := kube.Resource(crd, version)
	isOnlyOne := slices.Equal(crd.Status.StoredVersions, []string{version})
	request := func(options metav1.ListOptions) ([]metav1.PartialObjectMetadata, string, error) {
		page, err := f.cluster.Metadata.Resource(resource).List(ctx, options)
		if err != nil {
			return nil, "", err
		}
		return page.Items, page.Continue, nil
	}
	err := kube.Pages(ctx, kube.Selection{}, request, func(page []metav1.PartialObjectMetadata) error {
		count += len(page)
		if isOnlyOne {
			return nil
		}
		return kube.ForEach(ctx, page, func(object metav1.PartialObjectMetadata) error {
			_, err := f.cluster.Get(ctx, resource, object.Namespace, object.Name)
			return err
		})
	})
	return count, err
}

func haveOneShape(crd *meta.CRD, a, b string) bool {
	return equality.Semantic.DeepEqual(meta.Version(crd, a).Schema, meta.Version(crd, b).Schema)
}

func hasOneShape(crd *meta.CRD) bool {
	return !slices.ContainsFunc(crd.Spec.Versions, func(version apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return !haveOneShape(crd, version.Name, meta.StorageVersion(crd))
	})
}

func (g *gated) backUpKind(crd *meta.CRD, d detachment) Step {
	kind, summary := backup.Kind{CRD: crd.Name}, "back up the CRD"
	if d.stored != "" {
		kind.All, summary = true, summary+" and "+tally.Of(d.count, "custom resource")
	}
	return Step{Summary: summary, run: func(ctx context.Context) error {
		_, err := g.save(ctx, backup.Request{Kinds: []backup.Kind{kind}})
		return err
	}}
}

// moveOwnerReferences returns the step that keeps the garbage collector from deleting the dependents whose references name a
// version which stops being served.
func (f *fixing) moveOwnerReferences(ctx context.Context, removal versions.Removal) (Step, plan.Findings, error) {
	search := func(ctx context.Context) (*ownerrefs.Survey, error) {
		survey := ownerrefs.Open(ctx, f.cluster, versions.Move{Removals: []versions.Removal{removal}}, func() {})
		return survey, survey.Search(ctx, func() {})
	}
	planned, err := search(ctx)
	if err != nil {
		return Step{}, nil, err
	}
	err = kube.ForEach(ctx, planned.Objects, func(object catalog.Object) error {
		if err := planned.Try(ctx, object); err != nil {
			planned.Refused(object, err)
		}
		return nil
	})
	move := func(ctx context.Context) error {
		survey, err := search(ctx)
		if err != nil || len(survey.Objects) == 0 {
			return err
		}
		err = kube.ForEach(ctx, survey.Objects, func(object catalog.Object) error {
			return kube.RetryOnConflict(ctx, func() error {
				live, err := served.Get(ctx, f.cluster, object.Kind.Resource(), object.GetNamespace(), object.GetName())
				if live == nil {
					return err
				}
				return survey.Move(ctx, object.Kind, live)
			})
		})
		if err != nil {
			return err
		}
		return kube.Sleep(ctx, time.Second) // Nothing shows when the garbage collector's watches have seen the new references.
	}
	step := Step{Summary: "move any owner references off " + strings.Join(removal.Versions, " and "), run: move}
	for _, object := range planned.Objects {
		step.Details = append(step.Details, object.Ref().String())
	}
	step.Details = tally.Lines(step.Details)
	return step, slices.Concat(planned.Unchecked(), planned.UnsearchedVolumes(), planned.Findings(plan.Error)), err
}

// detach changes the CRD. A change.Editor cannot, since it takes a CRD that is being deleted for gone.
func (g *gated) detach(ctx context.Context, c caller, crd *meta.CRD, planned detachment) error {
	now, err := g.planDetachment(ctx, crd)
	if err != nil {
		return err
	}
	if now.stored != planned.stored {
		return fmt.Errorf("an object has been stored in another version since the plan: %w", errChanged)
	}
	detached := crd.DeepCopy()
	detached.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
	movesStorage := planned.stored != "" && !haveOneShape(crd, planned.stored, meta.StorageVersion(crd))
	for i := range detached.Spec.Versions {
		version := &detached.Spec.Versions[i]
		version.Served = planned.Kind.Serves(version.Name)
		if movesStorage {
			version.Storage = version.Name == planned.stored
		}
	}
	err = g.overwrite(ctx, c, func(live *unstructured.Unstructured) (err error) {
		live.Object["spec"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&detached.Spec)
		return err
	})
	switch {
	case err != nil:
		return err
	case crd.DeletionTimestamp != nil:
		return g.retryDeletion(ctx, c)
	}
	return g.cluster.AwaitCRD(ctx, detached)
}

// retryDeletion has the API server try again to empty a deleted CRD, which any change to the CRD does. The try that the new
// strategy has caused may still have used the webhook, and after many failures the next one is minutes away.
func (g *gated) retryDeletion(ctx context.Context, c caller) error {
	const reloadTime = 2 * time.Second
	if err := kube.Sleep(ctx, reloadTime); err != nil {
		return err
	}
	return kube.RetryOnConflict(ctx, func() error {
		live, err := g.cluster.Get(ctx, meta.CRDs(), "", c.Name)
		if live == nil || live.GetUID() != c.UID {
			return err
		}
		live.SetAnnotations(meta.Merged(live.GetAnnotations(), map[string]string{retriedKey: time.Now().UTC().Format(time.RFC3339)}))
		_, err = g.cluster.Replace(ctx, meta.CRDs(), live, kube.Write{Manager: fieldManager})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}
