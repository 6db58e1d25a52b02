package restore

import (
	"context"
	"fmt"
	"maps"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/crd/migrate"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// destination is where the objects of one kind go.
type destination struct {
	name    string
	cluster *kube.Cluster
	// saved is the CRD in the backup, live is the one in the cluster, and crd is
	// the one that the objects will meet. All are nil for a kind that is built in,
	// or whose CRD the user may not read.
	saved, live, crd *meta.CRD
	change           plan.CRDChange
	// kind is as it will be served. It has no versions if it will not be.
	kind      catalog.Kind
	validator *crdschema.Validator
	// converter compares the saved views of an object, by the saved CRD.
	converter *backup.Converter
	writer    *writer.Writer
	findings  plan.Findings
	*assessment
}

func (d *destination) ref() bundle.Ref {
	if d.saved == nil {
		return bundle.Ref{Name: d.name}
	}
	return meta.CRDRef(d.name)
}

func (d *destination) report(severity plan.Severity, c plan.Code, summary, hint string) {
	d.findings = append(d.findings, plan.Finding{Severity: severity, Code: c, Ref: d.ref(), Summary: summary, Hint: hint})
}

func (p *Plan) locate(ctx context.Context, s *backup.Section) (*destination, error) {
	d := &destination{name: s.Name, cluster: p.cluster, saved: s.CRD, converter: backup.ConverterOf(s.CRD)}
	if s.CRD == nil {
		return d, p.discover(ctx, d)
	}
	live, err := p.cluster.CRD(ctx, s.Name)
	switch {
	case apierrors.IsNotFound(err) && p.options.WithCRDs:
		return d, p.planCreate(ctx, d)
	case apierrors.IsNotFound(err):
		d.report(plan.Error, code.RestoreNoKind, "is not in the cluster", "Install it, or restore it as it was backed up: --with-crds")
	case apierrors.IsForbidden(err):
		d.saved = nil
		return d, p.discover(ctx, d)
	case err != nil:
		return nil, fmt.Errorf("read CRD %s: %w", s.Name, err)
	case live.DeletionTimestamp != nil:
		d.report(plan.Error, code.RestoreNoKind, "is being deleted", "Wait until it has gone, and restore it too: --with-crds")
	case live.Spec.Scope != s.CRD.Spec.Scope || live.Spec.Names.Kind != s.CRD.Spec.Names.Kind:
		d.report(plan.Error, code.RestoreNoKind,
			fmt.Sprintf("defines the %s kind %s, and the backup has the %s kind %s",
				live.Spec.Scope, live.Spec.Names.Kind, s.CRD.Spec.Scope, s.CRD.Spec.Names.Kind),
			"Restore into another cluster, or export the objects and adapt them")
	case len(catalog.OfCRD(live).Versions) == 0:
		d.report(plan.Error, code.RestoreNoKind, "serves none of its versions", "Serve one of them")
	default:
		d.live = live
		d.use(live, "")
	}
	return d, nil
}

// discover finds a kind without its CRD, and so leaves all validation to the server.
func (p *Plan) discover(ctx context.Context, d *destination) error {
	served, err := p.cluster.Catalog(ctx)
	if err != nil {
		return fmt.Errorf("read the cluster's kinds: %w", err)
	}
	for _, kind := range served.Stored() {
		if kind.Resource().GroupResource().String() == d.name {
			d.kind = kind
			if !meta.BuiltIn(kind.Group) {
				d.report(plan.Unchecked, code.NotValidated, "without its CRD, whether its storage version keeps every field cannot be seen", "")
			}
			d.writer, err = writer.Open(ctx, p.cluster, kind, writer.Options{Manager: backup.FieldManager})
			return err
		}
	}
	d.report(plan.Error, code.RestoreNoKind, "is not served by this cluster", "Restore into a cluster that serves it")
	return nil
}

// use sets the CRD that the objects will meet, and what has to be done for the cluster to have it.
func (d *destination) use(crd *meta.CRD, change plan.CRDChange) {
	d.crd, d.change, d.kind = crd, change, catalog.OfCRD(crd)
	d.writer = writer.ForCRD(d.cluster, crd, writer.Options{Manager: backup.FieldManager})
	// The storage version prunes an object whether it is served or not.
	judged := crd.DeepCopy()
	meta.Version(judged, meta.StorageVersion(judged)).Served = true
	// A create leaves out a status that has a subresource, but a restore writes that too.
	for _, v := range judged.Spec.Versions {
		if v.Subresources != nil {
			v.Subresources.Status = nil
		}
	}
	d.validator = crdschema.NewValidator(judged)
}

// planCreate plans to create the CRD as it was, without the annotations of the
// releases that claimed it then, or of the runs that were working on it.
func (p *Plan) planCreate(ctx context.Context, d *destination) error {
	saved := d.saved.DeepCopy()
	maps.DeleteFunc(saved.Annotations, func(key, _ string) bool {
		return meta.IsClaim(key) || key == meta.LockKey || key == migrate.Annotation
	})
	crd := &meta.CRD{ObjectMeta: metav1.ObjectMeta{Name: saved.Name, Labels: saved.Labels, Annotations: saved.Annotations}, Spec: saved.Spec}
	if service, ok := meta.ConversionService(crd); ok {
		found, err := p.cluster.Get(ctx, meta.Core("services"), service.Namespace, service.Name)
		if err != nil {
			return fmt.Errorf("read %s: %w", service, err)
		}
		// A webhook that is not there would block garbage collection and the deletion of namespaces.
		if found == nil {
			crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
			for i := range crd.Spec.Versions {
				crd.Spec.Versions[i].Served = crd.Spec.Versions[i].Storage
			}
			d.report(plan.Warning, code.ConverterGone,
				fmt.Sprintf("is restored without its conversion webhook, since %s does not exist; it serves only what its objects need", service),
				"Installing its controller brings back the conversion and the other versions")
		}
	}
	d.use(crd, plan.CreateCRD)
	return nil
}

// widen plans a CRD that also takes and keeps these versions as they were backed
// up. It never narrows, so no live object loses a field or fails validation.
func (d *destination) widen(versions []string) error {
	wide := d.crd
	for _, name := range versions {
		version := meta.Version(d.saved, name)
		// Today's webhook cannot be expected to convert a version that its CRD has dropped.
		unconvertible := meta.ConversionWebhook(wide) != nil && meta.Version(wide, name) == nil
		if version == nil || unconvertible {
			continue
		}
		guest := wide.DeepCopy()
		guest.Spec.Versions = []apiextensionsv1.CustomResourceDefinitionVersion{*version.DeepCopy()}
		only := &guest.Spec.Versions[0]
		only.Served, only.Storage = true, true
		if today := meta.Version(wide, name); today != nil {
			only.AdditionalPrinterColumns = today.AdditionalPrinterColumns
			only.Deprecated, only.DeprecationWarning = today.Deprecated, today.DeprecationWarning
		}
		var err error
		wide, err = crdschema.Extend(wide, guest)
		if err != nil {
			return err
		}
	}
	if wide != d.crd && d.live == nil {
		d.use(wide, plan.CreateCRD)
	} else if wide != d.crd {
		d.use(wide, plan.WidenCRD)
	}
	return nil
}

// resourceOf returns the resource of an object's own version.
func (d *destination) resourceOf(object *unstructured.Unstructured) schema.GroupVersionResource {
	return d.kind.At(object.GroupVersionKind().Version)
}

// existing returns the object that is in the cluster now, or nil.
func (d *destination) existing(ctx context.Context, ref bundle.Ref) (*unstructured.Unstructured, error) {
	if d.change == plan.CreateCRD {
		return nil, nil
	}
	kind := d.kind
	if d.live != nil {
		kind = catalog.OfCRD(d.live)
	}
	live, err := d.cluster.Get(ctx, kind.Resource(), ref.Namespace, ref.Name)
	// A CRD that was installed a moment ago may not be served yet. An object that is missed here is never overwritten.
	return live, kube.IgnoreNotServed(err)
}
