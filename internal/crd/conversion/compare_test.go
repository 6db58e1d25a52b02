package conversion

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/test/fixture"
)

func thing(content string) *unstructured.Unstructured {
	return fixture.Objects("{apiVersion: example.com/v1, kind: Thing, " + content + "}")[0]
}

func schemasWithDefaults(t *testing.T) Schemas {
	crd, err := crdschema.Parse(fixture.Objects(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: things.example.com}, spec: {group: example.com, scope: Namespaced, names: {kind: Thing, plural: things}, versions: [
    {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {
      mode: {type: string, default: fast}, tls: {type: boolean, default: true}}}}}}}]}}`)[0])
	if err != nil {
		t.Fatal(err)
	}
	return SchemasOf(crd)
}

func TestLost(t *testing.T) {
	schemas := schemasWithDefaults(t)
	for name, c := range map[string]struct{ before, after, want string }{
		"a dropped field":         {`spec: {a: x, b: z}`, `spec: {a: x}`, "spec.b"},
		"an emptied spec":         {`spec: {a: {b: 1}, c: [x]}`, `spec: {}`, "spec.a.b spec.c[*]"},
		"a replaced value":        {`spec: {a: "x,z"}`, `spec: {a: x}`, "spec.a"},
		"a shortened list":        {`spec: {l: [{k: a}, {k: b}]}`, `spec: {l: [{k: a}]}`, "spec.l[*].k"},
		"a field of an item":      {`spec: {l: [{k: a, v: 1}]}`, `spec: {l: [{k: a}]}`, "spec.l[*].v"},
		"swapped values":          {`spec: {a: x, b: z}`, `spec: {a: z, b: x}`, "spec.a spec.b"},
		"a version is no number":  {`spec: {v: "1.10"}`, `spec: {v: "1.1"}`, "spec.v"},
		"a hash is no quantity":   {`spec: {v: "1e999999999"}`, `spec: {v: 1Gi}`, "spec.v"},
		"a rounded integer":       {`spec: {id: 9007199254740993}`, `spec: {id: 9007199254740992}`, "spec.id"},
		"false, default true":     {`spec: {tls: false}`, `spec: {}`, "spec.tls"},
		"not the default":         {`spec: {mode: safe}`, `spec: {}`, "spec.mode"},
		"an equal number gained":  {`spec: {a: 1}`, `spec: {b: 1}`, "spec.a"},
		"a label":                 {`metadata: {labels: {team: a}}`, `metadata: {}`, "metadata.labels.team"},
		"a status field":          {`status: {phase: Up}`, `status: {}`, "status.phase"},
		"the default":             {`spec: {mode: fast}`, `spec: {}`, ""},
		"zero values":             {`spec: {a: 0, b: "", c: false, d: [], e: {}}`, `spec: {}`, ""},
		"a gained field":          {`spec: {a: x}`, `spec: {a: x, b: z}`, ""},
		"quantities":              {`spec: {cpu: "0.5", memory: 1024Mi}`, `spec: {cpu: 500m, memory: 1Gi}`, ""},
		"a duration":              {`spec: {every: 90s}`, `spec: {every: 1m30s}`, ""},
		"a time":                  {`spec: {at: "2020-01-01T01:00:00+01:00"}`, `spec: {at: "2020-01-01T00:00:00Z"}`, ""},
		"case, and a port":        {`spec: {protocol: tcp, port: "80"}`, `spec: {protocol: TCP, port: 80}`, ""},
		"another order":           {`spec: {l: [{k: b}, {k: a}]}`, `spec: {l: [{k: a}, {k: b, v: 1}]}`, ""},
		"a deprecated field":      {`spec: {host: db, port: 5}`, `spec: {server: {name: db, port: 5}}`, ""},
		"the webhook's own notes": {`metadata: {annotations: {kept: a}}`, `metadata: {annotations: {kept: b, more: c}}`, ""},
	} {
		if got := strings.Join(schemas.Lost(thing(c.before), thing(c.after)), " "); got != c.want {
			t.Errorf("%s: lost %q, want %q", name, got, c.want)
		}
	}
}

func TestRemovedLetsAdmissionReplaceAValue(t *testing.T) {
	got := Schemas{}.Removed(thing(`spec: {stamp: monday, a: x}`), thing(`spec: {stamp: tuesday}`))
	if strings.Join(got, " ") != "spec.a" {
		t.Errorf("removed %q", got)
	}
}

func TestUnmatched(t *testing.T) {
	for name, c := range map[string]struct{ view, other, want string }{
		"renamed":               {`spec: {size: 3}`, `spec: {dimensions: {width: 3}}`, ""},
		"kept in an annotation": {`spec: {note: fragile}`, `metadata: {annotations: {v1: '{"note":"fragile"}'}}`, ""},
		"dropped":               {`spec: {a: x, b: z}`, `spec: {c: x}`, "spec.b"},
		"one of two alike":      {`spec: {a: x, b: x}`, `spec: {a: x}`, "spec.b"},
	} {
		if got := strings.Join(Schemas{}.Unmatched(thing(c.view), thing(c.other)), " "); got != c.want {
			t.Errorf("%s: unmatched %q, want %q", name, got, c.want)
		}
	}
}

func TestAZeroIsLostOnlyIfTheOtherVersionHasNoSuchField(t *testing.T) {
	crd, err := crdschema.Parse(fixture.Objects(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: things.example.com}, spec: {group: example.com, scope: Namespaced, names: {kind: Thing, plural: things}, versions: [
    {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {
      replicas: {type: integer}, prune: {type: boolean}, selfSigned: {type: object}, note: {type: string}, moved: {type: boolean},
      tags: {type: object, additionalProperties: {type: string}}}}}}}},
    {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {
      options: {type: object, properties: {moved: {type: boolean}}}}}}}}}]}}`)[0])
	if err != nil {
		t.Fatal(err)
	}
	before := thing(`spec: {replicas: 0, prune: false, selfSigned: {}, note: "", moved: false, tags: {}}`)
	if got := strings.Join(SchemasOf(crd).LostZeros(before, thing(`spec: {}`), "v2"), " "); got != "spec.prune spec.replicas spec.selfSigned" {
		t.Errorf("lost %q", got)
	}
	if got := SchemasOf(crd).LostZeros(before, before, "v2"); len(got) > 0 {
		t.Errorf("what has come back is lost: %q", got)
	}
}
