package crds_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/command/restore"
	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

// crates returns a CRD whose v2 lacks spec.label and status.shelf. With two versions it has a conversion
// webhook, which the sandbox simulates by changing the apiVersion alone. The last version is the storage version.
func crates(s *e2e.Scene, versions ...string) e2e.Object {
	var list []string
	for i, version := range versions {
		spec, status := e2e.Sized, ""
		if version == "v1" {
			spec, status = e2e.Sized+", label: {type: string}", "shelf: {type: string}"
		}
		list = append(list, fmt.Sprintf(`{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {
  spec: {type: object, properties: {%s}}, status: {type: object, properties: {%s}}}}}}`, version, i == len(versions)-1, spec, status))
	}
	conversion := `{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {name: convert, namespace: $NS}}}}`
	if len(versions) == 1 && versions[0] == "v1" {
		conversion = "{strategy: None}"
	}
	return s.One(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: crates.$GROUP},
  spec: {group: $GROUP, scope: Namespaced, names: {kind: Crate, plural: crates}, conversion: %s, versions: [%s]}}`,
		conversion, strings.Join(list, ", "))
}

func crateConverter(s *e2e.Scene) e2e.Objects {
	return e2e.Objects{s.Deployment("convert", e2e.AnyImage),
		s.One(`{apiVersion: v1, kind: Service, metadata: {name: convert, namespace: $NS}, spec: {selector: {app: convert}, ports: [{port: 443}]}}`)}
}

func crateAt(s *e2e.Scene, version, content string) e2e.Object {
	return s.One(`{apiVersion: $GROUP/%s, kind: Crate, metadata: {name: crate, namespace: $NS}, %s}`, version, content)
}

const labelled = "spec: {size: 1, label: fragile}"

// withCrate installs the versions of Crate, and creates one as another team would.
func withCrate(t *testing.T, content string, versions ...string) (*e2e.Scene, e2e.Object) {
	s := e2e.NewScene(t)
	s.Apply(crateConverter(s), crates(s, versions...))
	crate := crateAt(s, "v1", content)
	s.Kube.Apply(crate)
	return s, crate
}

func blockServiceProxy(s *e2e.Scene) {
	s.OnRequest(func(r *http.Request) error {
		if strings.Contains(r.URL.Path, "/proxy") {
			return errors.New("no route")
		}
		return nil
	})
}

// redefineCrates changes the CRD behind Dunnage's back.
func redefineCrates(s *e2e.Scene, versions ...string) {
	s.Kube.Apply(crates(s, versions...))
	c := s.AsAdministrator()
	crd, err := c.CRD(s.Context(), "crates."+s.Group)
	s.Check(err)
	s.Check(c.AwaitCRD(s.Context(), crd))
}

func patchCrate(s *e2e.Scene, version, patch string) {
	crates := schema.GroupVersionResource{Group: s.Group, Version: version, Resource: "crates"}
	sandboxtest.Eventually(s.T, func() error {
		_, err := s.AsAdministrator().Dynamic.Resource(crates).Namespace(s.Namespace).
			Patch(s.Context(), "crate", types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "someone"})
		return err
	})
}

func exportsLabel(s *e2e.Scene, b *backup.Backup) {
	s.Helper()
	var exported string
	s.Check(b.Each(s.Context(), func(o e2e.Object) error {
		exported = fmt.Sprint(o.Object["spec"])
		return nil
	}))
	if !strings.Contains(exported, "fragile") {
		s.Fatalf("%s exports %s", b.Name, exported)
	}
}

func TestAConversionMustRoundTrip(t *testing.T) {
	const storage = "{.spec.versions[?(@.storage==true)].name}"
	t.Run("in the plan, if the webhook runs", func(t *testing.T) {
		s, crate := withCrate(t, labelled, "v2", "v1")
		s.Try(crateConverter(s), crates(s, "v2")).Is(plan.Refused).Finds(plan.Error, code.RewriteLoses, "crate: spec.label")
		s.Try(crateConverter(s), crates(s, "v1", "v2")).Is(plan.Refused).Finds(plan.Error, code.RewriteLoses, "crate: spec.label")
		s.Has(crate, "{.spec.label}", "fragile")
	})
	t.Run("before the move, if the webhook is new", func(t *testing.T) {
		s, crate := withCrate(t, labelled, "v1")
		s.Try(crateConverter(s), crates(s, "v2")).Is(plan.WentBack).Finds(plan.Error, code.RewriteLoses, "crate: spec.label")
		s.Has(crate, "{.spec.label}", "fragile")
	})
	for name, versions := range map[string][]string{"old": {"v2", "v1"}, "new": {"v1"}} {
		t.Run("by a dry run, if only the API server reaches the "+name+" webhook", func(t *testing.T) {
			s, crate := withCrate(t, labelled, versions...)
			blockServiceProxy(s)
			s.Try(crateConverter(s), crates(s, "v2")).Is(plan.WentBack).Finds(plan.Error, code.RewriteLoses, "crate: spec.label")
			s.Has(crate, "{.spec.label}", "fragile")

			s.Options.NoRollback = true
			s.Try(crateConverter(s), crates(s, "v1", "v2")).Is(plan.Stopped)
			s.Has(crates(s, "v1"), storage, "v1")

			patchCrate(s, "v1", `{"spec": {"label": null}}`)
			s.Apply(crateConverter(s), crates(s, "v2"))
		})
	}
	t.Run("a write through the new version comes first", func(t *testing.T) {
		s, _ := withCrate(t, labelled, "v1")
		s.After(plan.Widen, func() { patchCrate(s, "v2", `{"spec": {"size": 2}}`) })
		e := s.Try(crateConverter(s), crates(s, "v2")).Is(plan.WentBack).Finds(plan.Error, code.RewriteLoses, "spec.label", "during this run")
		exportsLabel(s, s.OpenBackupAt(e.Backups[0]))
	})
	t.Run("the stored version is no longer served", func(t *testing.T) {
		s, crate := withCrate(t, labelled, "v2", "v1")
		crd := crates(s, "v1", "v2")
		crd.Object["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)["served"] = false
		s.Allow(code.RewriteLoses, crd.GetName())
		s.Apply(crateConverter(s), crd)
		s.Options.Allow, s.Options.NoRollback = nil, true
		s.Try(crateConverter(s), crates(s, "v2")).Is(plan.Stopped).Finds(plan.Error, code.RewriteLoses, "crate: spec.label")
		s.Has(crate, "{.spec.label}", "fragile")
	})
	t.Run("a status field is a warning", func(t *testing.T) {
		s, _ := withCrate(t, "spec: {size: 1}, status: {shelf: top}", "v2", "v1")
		if e := s.Apply(crateConverter(s), crates(s, "v2")).Finds(plan.Warning, code.RewriteLoses, "status.shelf"); len(e.Backups) == 0 {
			t.Error("there is no backup")
		}
	})
}

func TestTheReleaseMayDropOnlyItsOwnValuesInAConversion(t *testing.T) {
	for name, versions := range map[string][]string{"an old webhook": {"v2", "v1"}, "a new webhook": {"v1"}} {
		t.Run("its own, with "+name, func(t *testing.T) {
			s := e2e.NewScene(t)
			s.Apply(crateConverter(s), crates(s, versions...), crateAt(s, "v1", labelled))
			s.Apply(crateConverter(s), crates(s, "v2"), crateAt(s, "v2", "spec: {size: 1}"))
		})
	}
	t.Run("another's", func(t *testing.T) {
		s := e2e.NewScene(t)
		crate := crateAt(s, "v1", "spec: {size: 1}")
		s.Apply(crateConverter(s), crates(s, "v1"), crate)
		patchCrate(s, "v1", `{"spec": {"label": "fragile"}}`)
		s.Try(crateConverter(s), crates(s, "v2"), crateAt(s, "v2", "spec: {size: 1}")).Is(plan.WentBack).Finds(plan.Error, code.RewriteLoses)
		s.Has(crate, "{.spec.label}", "fragile")
	})
}

func TestABackupGivesTheVersionThatHadTheValue(t *testing.T) {
	s, crate := withCrate(t, labelled, "v2", "v1")
	redefineCrates(s, "v1", "v2")
	c, name := s.AsAdministrator(), "crates."+s.Group
	_, err := migrate.Run(s.Context(), c, name, migrate.Options{})
	if failure, ok := errors.AsType[*migrate.Error](err); !ok || !failure.Refused || failure.Findings[0].Code != code.RewriteLoses {
		t.Fatalf("the migration gave %v", err)
	}
	info, err := backup.Create(s.Context(), c, backup.Target{Namespace: s.Namespace}, backup.Request{Kinds: []backup.Kind{{CRD: name, All: true}}})
	s.Check(err)
	saved := s.OpenBackupAt(info.Location())
	exportsLabel(s, saved)
	_, err = migrate.Run(s.Context(), c, name, migrate.Options{AcceptLoss: true})
	s.Check(err)
	s.Has(crate, "{.spec.label}", "")

	check := func(refused bool) *restore.Plan {
		t.Helper()
		p, err := restore.Check(s.Context(), c, saved, restore.Options{Overwrite: true})
		s.Check(err)
		if p.Findings.Refused() != refused || refused != strings.Contains(fmt.Sprint(p.Findings), "spec.label") {
			t.Fatalf("the check found %+v", p.Findings)
		}
		return p
	}
	check(true) // v1 is served, and the storage version would drop the value again.
	redefineCrates(s, "v2")
	check(true)
	redefineCrates(s, "v2", "v1")
	_, err = restore.Run(s.Context(), check(false), restore.RunOptions{Target: backup.Target{Namespace: s.Namespace}})
	s.Check(err)
	s.Has(crate, "{.spec.label}", "fragile")
}

func TestOrphaningCostsADependentNoField(t *testing.T) {
	for name, c := range map[string]struct{ storageMoves, hidesCRD bool }{
		"the preferred version loses it":               {false, false},
		"the preferred version of a hidden CRD does":   {false, true},
		"the storage version loses it":                 {true, false},
		"the storage version of a hidden CRD loses it": {true, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			s.Sibling("theirs").Apply(crateConverter(s), crates(s, "v2", "v1"))
			owner := s.Thing("owner", "size: 1")
			s.Apply(s.Things(e2e.Sized), owner)
			crate := s.OwnedBy(crateAt(s, "v1", labelled), owner)
			s.Kube.Apply(crate)
			s.AwaitKind("Crate")
			if c.storageMoves {
				redefineCrates(s, "v1", "v2")
			}
			if c.hidesCRD {
				s.Limit(e2e.ListsClaims)
			}
			s.Options.Instances = dunnage.OrphanInstances
			if c.storageMoves {
				s.Delete(false).Is(plan.Refused).Finds(plan.Error, code.RewriteLoses, "/crate", "would drop spec.label")
				s.Exists(owner)
			} else {
				s.Delete(false).Is(plan.Done)
				s.Has(crate, e2e.OwnerVersions, "")
			}
			s.Has(crate, "{.spec.label}", "fragile")
		})
	}
}

func TestAVersionStaysWhileVolumesCannotBeSearched(t *testing.T) {
	t.Run("in the plan", func(t *testing.T) {
		s, _ := e2e.WithDependent(t)
		s.Limit("")
		s.DropAlpha().Is(plan.Refused).Finds(plan.Error, code.VolumeData, "v1alpha1", "PersistentVolumeClaim")
		s.Allow(code.VolumeData, "things."+s.Group)
		s.DropAlpha().Is(plan.Done)
	})
	t.Run("during the run", func(t *testing.T) {
		s, _ := e2e.WithDependent(t)
		s.After(plan.Widen, func() {
			s.OnRequest(func(r *http.Request) error {
				if strings.HasSuffix(r.URL.Path, "/persistentvolumeclaims") {
					return errors.New("out of order")
				}
				return nil
			})
		})
		s.DropAlpha().Is(plan.WentBack).Finds(plan.Error, code.VolumeData, "PersistentVolumeClaim")
		s.Exists(s.ThingAt("v1alpha1", "owner", ""))
	})
	t.Run("not if they can be listed in each owner's namespace", func(t *testing.T) {
		s, _ := e2e.WithDependent(t)
		namespaces := []string{s.Namespace, sandboxtest.Namespace(t), sandboxtest.Namespace(t), sandboxtest.Namespace(t)}
		for _, namespace := range namespaces {
			s.Kube.Apply(e2e.With(s.Thing("theirs", "size: 1"), "metadata/namespace", namespace))
			s.Kube.Apply(s.YAML(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: lister, namespace: %[1]s},
  rules: [%[2]s]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: lister, namespace: %[1]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lister}, subjects: [{kind: User, name: $NS}]}`, namespace, e2e.ListsClaims))...)
		}
		s.Limit("")
		s.DropAlpha().Is(plan.Done)
	})
	t.Run("not if there is no owner", func(t *testing.T) {
		s := e2e.NewScene(t)
		s.Apply(s.Things(e2e.Sized, "v1alpha1", "v1"))
		s.Limit("")
		s.Apply(s.Things(e2e.Sized))
	})
}
