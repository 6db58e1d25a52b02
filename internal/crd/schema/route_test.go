package schema_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"pgregory.net/rapid"

	"dunnage.dev/dunnage/internal/crd/fence"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/crd/schema/crdtest"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/source"
)

// server has one established CRD, and updates it under the API server's own validation.
type server struct {
	live crdschema.CRD
	// placeholders and fences count the updates that had one.
	placeholders, fences int
}

func serverWith(crd crdschema.CRD) *server {
	crd = crdtest.Stored(crd, meta.StorageVersion(crd))
	crd.Status.Conditions = []apiextensionsv1.CustomResourceDefinitionCondition{{Type: apiextensionsv1.Established, Status: "True"}}
	return &server{live: crd}
}

func (s *server) update(step string, form crdschema.CRD) error {
	sent := *crdschema.Storable(form)
	problems, err := crdschema.Refusals(context.Background(), &sent, s.live)
	if err != nil {
		return err
	}
	if len(problems) > 0 {
		return fmt.Errorf("the server refuses the step %s: %v", step, problems)
	}
	if len(sent.Spec.Versions) > len(form.Spec.Versions) {
		s.placeholders++
	}
	sent.Status = s.live.Status
	if storage := meta.StorageVersion(form); !slices.Contains(sent.Status.StoredVersions, storage) {
		sent.Status.StoredVersions = append(slices.Clip(sent.Status.StoredVersions), storage)
	}
	s.live = &sent
	return nil
}

// walk makes the writes of an upgrade, with their fences. It returns the CRD as a run would read it after each stage but the last.
func (s *server) walk(to crdschema.CRD, webhookIsReady bool) (halfWay []crdschema.CRD, _ error) {
	from := s.read()
	route, err := crdschema.NewRoute(from, to, webhookIsReady)
	if err != nil {
		return nil, err
	}
	if err := s.update("widen", route.Wide); err != nil {
		return nil, err
	}
	for i, next := range []crdschema.CRD{route.Moved, route.Migrated, to} {
		if next == nil {
			continue
		}
		step, current := []string{"move-storage", "migrate", "narrow"}[i], s.read()
		halfWay = append(halfWay, current)
		// A CRD that does not prune is known not to take a fence.
		f := fence.Fence{SetBy: "a test", Losses: crdschema.Losses(current, next)}
		if !f.Empty() && !current.Spec.PreserveUnknownFields {
			fenced, _ := f.Raise(current)
			if err := s.update("fence before "+step, fenced); err != nil {
				return nil, err
			}
			s.fences++
			if !equality.Semantic.DeepEqual(s.read().Spec, current.Spec) {
				return nil, fmt.Errorf("the fence before %s leaves a trace", step)
			}
		}
		if err := s.update(step, next); err != nil {
			return nil, err
		}
	}
	return halfWay, nil
}

// read returns the live CRD as Parse would.
func (s *server) read() crdschema.CRD {
	crd := *fence.Lift(s.live)
	crd.Spec.Versions = slices.DeleteFunc(slices.Clone(crd.Spec.Versions), func(v crdtest.Version) bool { return v.Name == "dunnage-placeholder" })
	return &crd
}

func TestEveryStageIsACRDThatTheServerTakes(t *testing.T) {
	valid := func(crd crdschema.CRD) bool {
		problems, err := crdschema.Refusals(t.Context(), crd, nil)
		return err == nil && len(problems) == 0
	}
	placeholders, fences := 0, 0
	crdtest.Check(t, 200, func(t *rapid.T) {
		family := crdtest.NewFamily(t, valid)
		from, to := family.CRD(), family.CRD()
		must := func(what string, err error) {
			if err != nil {
				specs, _ := json.MarshalIndent([]any{from.Spec, to.Spec}, "", "")
				t.Fatalf("%s: %v\n%s", what, err, specs)
			}
		}
		s := serverWith(from)
		halfWay, err := s.walk(to, true)
		must("upgrade", err)
		placeholders, fences = placeholders+s.placeholders, fences+s.fences

		// A run may fail or be killed at any stage. The next one goes on, or rolls back, or rolls back and has to stay wide.
		stopped := rapid.SampledFrom(append(halfWay, s.read())).Draw(t, "stopped")
		stillWide, err := crdschema.Bridge(stopped, from)
		must("bridge back", err)
		if meta.ConversionWebhook(stopped) != nil {
			stillWide = crdschema.WithVersionsOf(from, stillWide)
		}
		next := rapid.SampledFrom([]crdschema.CRD{from, to, stillWide}).Draw(t, "next")
		_, err = (&server{live: crdschema.Storable(stopped)}).walk(next, rapid.Bool().Draw(t, "the webhook is ready"))
		must("the run after it", err)
	})
	if placeholders < 10 || fences < 50 {
		t.Errorf("only %d stages had a placeholder, and %d a fence", placeholders, fences)
	}
}

func TestACRDThatNeverPrunedMayGainAConversionWebhook(t *testing.T) {
	from := crdtest.CRD(crdtest.V("v1", "size: {type: integer}"))
	from.Spec.PreserveUnknownFields = true
	to := crdtest.Converted(crdtest.CRD(crdtest.V("v2", "size: {type: integer, default: 1}"), crdtest.V("v1", "size: {type: integer}")))
	if _, err := serverWith(from).walk(to, true); err != nil {
		t.Error(err)
	}
}

func TestAFenceLetsADefaultThroughWhereItRefusesAWholeMap(t *testing.T) {
	from := crdtest.CRD(crdtest.V("v1", "pod: {x-kubernetes-preserve-unknown-fields: true}"))
	to := crdtest.CRD(crdtest.V("v1",
		"pod: {type: object, default: {labels: {a: b}}, properties: {labels: {type: object, additionalProperties: {type: string}}}}"))
	if _, err := serverWith(from).walk(to, true); err != nil {
		t.Error(err)
	}
}

func TestCorpusCRDsReachEachOtherInStagesThatTheServerTakes(t *testing.T) {
	pairs := 0
	for name, forms := range publishedCRDs(t) {
		pairs += len(forms) * (len(forms) - 1)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, from := range forms {
				for _, to := range forms {
					diff := crdschema.Compare(from.crd, to.crd)
					if !diff.Narrows() || len(diff.Forbidden()) > 0 {
						continue // It takes one write, or none.
					}
					if _, err := serverWith(from.crd).walk(to.crd, true); err != nil {
						t.Errorf("%s to %s: %v", from.bundle, to.bundle, err)
					}
				}
			}
		})
	}
	if pairs < 100 {
		t.Errorf("the corpus has only %d pairs", pairs)
	}
}

type publishedCRD struct {
	bundle string
	crd    crdschema.CRD
}

// publishedCRDs returns the different forms that each CRD has in the corpus.
func publishedCRDs(t *testing.T) map[string][]publishedCRD {
	root := os.Getenv("DUNNAGE_CORPUS")
	if root == "" {
		t.Skip("DUNNAGE_CORPUS is not set")
	}
	byName := map[string][]publishedCRD{}
	for _, pattern := range []string{
		"cert-manager/v[0-9]*", "envoy-gateway/v*", "external-secrets/[0-9]*", "flux-crds/v*", "gateway-api/v*", "kube-prometheus/manifests",
		"kube-prometheus-stack/[0-9]*", "kubebuilder/*/project-v4/config/default", "kyverno/v*", "node-feature-discovery/v[0-9]*",
		"olm-bundle-node-healthcheck/v*", "olm-bundle-webhook-operator/bundle", "olm-bundle-webhook-operator/olmv1-rendered",
		"olm-v*/bundle", "rukpak/invalid-crds-and-crs", "tekton/v*", "traefik/chart",
	} {
		paths, _ := filepath.Glob(filepath.Join(root, pattern))
		if len(paths) == 0 {
			t.Fatalf("the corpus lacks %s", pattern)
		}
		for _, path := range paths {
			for _, crd := range crdsIn(t, path) {
				isSame := func(other publishedCRD) bool { return equality.Semantic.DeepEqual(other.crd.Spec, crd.Spec) }
				if !slices.ContainsFunc(byName[crd.Name], isSame) {
					byName[crd.Name] = append(byName[crd.Name], publishedCRD{path[len(root):], crd})
				}
			}
		}
	}
	return byName
}

func crdsIn(t *testing.T, path string) (crds []crdschema.CRD) {
	options := source.Options{Release: "test", Namespace: "test", KubeVersion: "1.34.0"}
	options.Chart.ValueFiles, _ = filepath.Glob(filepath.Join(filepath.Dir(path), "values-"+filepath.Base(path)+".yaml"))
	b, findings, err := source.Load(t.Context(), []string{path}, options)
	if err != nil || findings.Refused() {
		t.Fatalf("load %s: %v %v", path, findings, err)
	}
	for _, object := range b.Objects {
		if meta.IsCRD(object.Ref()) {
			crd, err := crdschema.Parse(object.Unstructured)
			if err != nil {
				t.Fatal(err)
			}
			crds = append(crds, crd)
		}
	}
	return crds
}
