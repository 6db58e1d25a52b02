package dunnage_test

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
	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

// crates returns a CRD whose v2 lacks spec.label and status.shelf. With two versions it has a conversion
// webhook, which the sandbox simulates by changing the apiVersion alone. The last version is the storage version.
func (s *scene) crates(versions ...string) object {
	var list []string
	for i, version := range versions {
		spec, status := sized, ""
		if version == "v1" {
			spec, status = sized+", label: {type: string}", "shelf: {type: string}"
		}
		list = append(list, fmt.Sprintf(`{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {
  spec: {type: object, properties: {%s}}, status: {type: object, properties: {%s}}}}}}`, version, i == len(versions)-1, spec, status))
	}
	conversion := `{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {name: convert, namespace: $NS}}}}`
	if len(versions) == 1 && versions[0] == "v1" {
		conversion = "{strategy: None}"
	}
	return s.one(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: crates.$GROUP},
  spec: {group: $GROUP, scope: Namespaced, names: {kind: Crate, plural: crates}, conversion: %s, versions: [%s]}}`,
		conversion, strings.Join(list, ", "))
}

func (s *scene) crateConverter() objects {
	return objects{s.deployment("convert", anyImage),
		s.one(`{apiVersion: v1, kind: Service, metadata: {name: convert, namespace: $NS}, spec: {selector: {app: convert}, ports: [{port: 443}]}}`)}
}

func (s *scene) crate(version, content string) object {
	return s.one(`{apiVersion: $GROUP/%s, kind: Crate, metadata: {name: crate, namespace: $NS}, %s}`, version, content)
}

const labelled = "spec: {size: 1, label: fragile}"

// withCrate installs the versions of Crate, and creates one as another team would.
func withCrate(t *testing.T, content string, versions ...string) (*scene, object) {
	s := newScene(t)
	s.apply(s.crateConverter(), s.crates(versions...))
	crate := s.crate("v1", content)
	s.kube.Apply(crate)
	return s, crate
}

func (s *scene) blockServiceProxy() {
	s.onRequest(func(r *http.Request) error {
		if strings.Contains(r.URL.Path, "/proxy") {
			return errors.New("no route")
		}
		return nil
	})
}

func (s *scene) asAdministrator() *kube.Cluster {
	c, err := kube.New(s.config)
	s.check(err)
	return c
}

// redefineCrates changes the CRD behind Dunnage's back.
func (s *scene) redefineCrates(versions ...string) {
	s.kube.Apply(s.crates(versions...))
	c := s.asAdministrator()
	crd, err := c.CRD(s.Context(), "crates."+s.Group)
	s.check(err)
	s.check(c.AwaitCRD(s.Context(), crd))
}

func (s *scene) patchCrate(version, patch string) {
	crates := schema.GroupVersionResource{Group: s.Group, Version: version, Resource: "crates"}
	sandboxtest.Eventually(s.T, func() error {
		_, err := s.asAdministrator().Dynamic.Resource(crates).Namespace(s.Namespace).
			Patch(s.Context(), "crate", types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "someone"})
		return err
	})
}

func (s *scene) openBackupAt(location string) *backup.Backup {
	namespace, name, _ := strings.Cut(location, "/")
	b, err := backup.Open(s.Context(), s.asAdministrator(), namespace, name)
	s.check(err)
	return b
}

func (s *scene) exportsLabel(b *backup.Backup) {
	s.Helper()
	var exported string
	s.check(b.Each(s.Context(), func(o object) error {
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
		s.try(s.crateConverter(), s.crates("v2")).is(plan.Refused).finds(plan.Error, code.RewriteLoses, "crate: spec.label")
		s.try(s.crateConverter(), s.crates("v1", "v2")).is(plan.Refused).finds(plan.Error, code.RewriteLoses, "crate: spec.label")
		s.has(crate, "{.spec.label}", "fragile")
	})
	t.Run("before the move, if the webhook is new", func(t *testing.T) {
		s, crate := withCrate(t, labelled, "v1")
		s.try(s.crateConverter(), s.crates("v2")).is(plan.WentBack).finds(plan.Error, code.RewriteLoses, "crate: spec.label")
		s.has(crate, "{.spec.label}", "fragile")
	})
	for name, versions := range map[string][]string{"old": {"v2", "v1"}, "new": {"v1"}} {
		t.Run("by a dry run, if only the API server reaches the "+name+" webhook", func(t *testing.T) {
			s, crate := withCrate(t, labelled, versions...)
			s.blockServiceProxy()
			s.try(s.crateConverter(), s.crates("v2")).is(plan.WentBack).finds(plan.Error, code.RewriteLoses, "crate: spec.label")
			s.has(crate, "{.spec.label}", "fragile")

			s.options.NoRollback = true
			s.try(s.crateConverter(), s.crates("v1", "v2")).is(plan.Stopped)
			s.has(s.crates("v1"), storage, "v1")

			s.patchCrate("v1", `{"spec": {"label": null}}`)
			s.apply(s.crateConverter(), s.crates("v2"))
		})
	}
	t.Run("a write through the new version comes first", func(t *testing.T) {
		s, _ := withCrate(t, labelled, "v1")
		s.after(plan.Widen, func() { s.patchCrate("v2", `{"spec": {"size": 2}}`) })
		e := s.try(s.crateConverter(), s.crates("v2")).is(plan.WentBack).finds(plan.Error, code.RewriteLoses, "spec.label", "during this run")
		s.exportsLabel(s.openBackupAt(e.Backups[0]))
	})
	t.Run("the stored version is no longer served", func(t *testing.T) {
		s, crate := withCrate(t, labelled, "v2", "v1")
		crd := s.crates("v1", "v2")
		crd.Object["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)["served"] = false
		s.allow(code.RewriteLoses, crd.GetName())
		s.apply(s.crateConverter(), crd)
		s.options.Allow, s.options.NoRollback = nil, true
		s.try(s.crateConverter(), s.crates("v2")).is(plan.Stopped).finds(plan.Error, code.RewriteLoses, "crate: spec.label")
		s.has(crate, "{.spec.label}", "fragile")
	})
	t.Run("a status field is a warning", func(t *testing.T) {
		s, _ := withCrate(t, "spec: {size: 1}, status: {shelf: top}", "v2", "v1")
		if e := s.apply(s.crateConverter(), s.crates("v2")).finds(plan.Warning, code.RewriteLoses, "status.shelf"); len(e.Backups) == 0 {
			t.Error("there is no backup")
		}
	})
}

func TestTheReleaseMayDropOnlyItsOwnValuesInAConversion(t *testing.T) {
	for name, versions := range map[string][]string{"an old webhook": {"v2", "v1"}, "a new webhook": {"v1"}} {
		t.Run("its own, with "+name, func(t *testing.T) {
			s := newScene(t)
			s.apply(s.crateConverter(), s.crates(versions...), s.crate("v1", labelled))
			s.apply(s.crateConverter(), s.crates("v2"), s.crate("v2", "spec: {size: 1}"))
		})
	}
	t.Run("another's", func(t *testing.T) {
		s := newScene(t)
		crate := s.crate("v1", "spec: {size: 1}")
		s.apply(s.crateConverter(), s.crates("v1"), crate)
		s.patchCrate("v1", `{"spec": {"label": "fragile"}}`)
		s.try(s.crateConverter(), s.crates("v2"), s.crate("v2", "spec: {size: 1}")).is(plan.WentBack).finds(plan.Error, code.RewriteLoses)
		s.has(crate, "{.spec.label}", "fragile")
	})
}

func TestABackupGivesTheVersionThatHadTheValue(t *testing.T) {
	s, crate := withCrate(t, labelled, "v2", "v1")
	s.redefineCrates("v1", "v2")
	c, name := s.asAdministrator(), "crates."+s.Group
	_, err := migrate.Run(s.Context(), c, name, migrate.Options{})
	if failure, ok := errors.AsType[*migrate.Error](err); !ok || !failure.Refused || failure.Findings[0].Code != code.RewriteLoses {
		t.Fatalf("the migration gave %v", err)
	}
	info, err := backup.Create(s.Context(), c, backup.Target{Namespace: s.Namespace}, backup.Request{Kinds: []backup.Kind{{CRD: name, All: true}}})
	s.check(err)
	saved := s.openBackupAt(info.Location())
	s.exportsLabel(saved)
	_, err = migrate.Run(s.Context(), c, name, migrate.Options{AcceptLoss: true})
	s.check(err)
	s.has(crate, "{.spec.label}", "")

	check := func(refused bool) *backup.Plan {
		t.Helper()
		p, err := backup.Check(s.Context(), c, saved, backup.Options{Overwrite: true})
		s.check(err)
		if p.Findings.Refused() != refused || refused != strings.Contains(fmt.Sprint(p.Findings), "spec.label") {
			t.Fatalf("the check found %+v", p.Findings)
		}
		return p
	}
	check(true) // v1 is served, and the storage version would drop the value again.
	s.redefineCrates("v2")
	check(true)
	s.redefineCrates("v2", "v1")
	_, err = backup.Restore(s.Context(), check(false), backup.RestoreOptions{Target: backup.Target{Namespace: s.Namespace}})
	s.check(err)
	s.has(crate, "{.spec.label}", "fragile")
}

func TestOrphaningCostsADependentNoField(t *testing.T) {
	for name, c := range map[string]struct{ storageMoves, hidesCRD bool }{
		"the preferred version loses it":               {false, false},
		"the preferred version of a hidden CRD does":   {false, true},
		"the storage version loses it":                 {true, false},
		"the storage version of a hidden CRD loses it": {true, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.sibling("theirs").apply(s.crateConverter(), s.crates("v2", "v1"))
			owner := s.thing("owner", "size: 1")
			s.apply(s.things(sized), owner)
			crate := s.ownedBy(s.crate("v1", labelled), owner)
			s.kube.Apply(crate)
			s.awaitKind("Crate")
			if c.storageMoves {
				s.redefineCrates("v1", "v2")
			}
			if c.hidesCRD {
				s.limit(listsClaims)
			}
			s.options.Instances = dunnage.OrphanInstances
			if c.storageMoves {
				s.delete(false).is(plan.Refused).finds(plan.Error, code.RewriteLoses, "/crate", "would drop spec.label")
				s.exists(owner)
			} else {
				s.delete(false).is(plan.Done)
				s.has(crate, ownerVersions, "")
			}
			s.has(crate, "{.spec.label}", "fragile")
		})
	}
}

func TestAVersionStaysWhileVolumesCannotBeSearched(t *testing.T) {
	t.Run("in the plan", func(t *testing.T) {
		s, _ := withDependant(t)
		s.limit("")
		s.dropAlpha().is(plan.Refused).finds(plan.Error, code.VolumeData, "v1alpha1", "PersistentVolumeClaim")
		s.allow(code.VolumeData, "things."+s.Group)
		s.dropAlpha().is(plan.Done)
	})
	t.Run("during the run", func(t *testing.T) {
		s, _ := withDependant(t)
		s.after(plan.Widen, func() {
			s.onRequest(func(r *http.Request) error {
				if strings.HasSuffix(r.URL.Path, "/persistentvolumeclaims") {
					return errors.New("out of order")
				}
				return nil
			})
		})
		s.dropAlpha().is(plan.WentBack).finds(plan.Error, code.VolumeData, "PersistentVolumeClaim")
		s.exists(s.thingAt("v1alpha1", "owner", ""))
	})
	t.Run("not if they can be listed in each owner's namespace", func(t *testing.T) {
		s, _ := withDependant(t)
		namespaces := []string{s.Namespace, sandboxtest.Namespace(t), sandboxtest.Namespace(t), sandboxtest.Namespace(t)}
		for _, namespace := range namespaces {
			s.kube.Apply(with(s.thing("theirs", "size: 1"), "metadata/namespace", namespace))
			s.kube.Apply(s.yaml(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: lister, namespace: %[1]s},
  rules: [%[2]s]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: lister, namespace: %[1]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lister}, subjects: [{kind: User, name: $NS}]}`, namespace, listsClaims))...)
		}
		s.limit("")
		s.dropAlpha().is(plan.Done)
	})
	t.Run("not if there is no owner", func(t *testing.T) {
		s := newScene(t)
		s.apply(s.things(sized, "v1alpha1", "v1"))
		s.limit("")
		s.apply(s.things(sized))
	})
}
