package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// shapes returns bundles of n operators, CRDs and webhooks, and of some instances for each CRD.
func shapes(n, instances int) map[string][]string {
	build := func(permissions func(plural string) (group, resources string), intercepts func(plural string) string) (all []string) {
		for i := range n {
			kind, name := fmt.Sprint("Kind", i), fmt.Sprint("operator", i)
			plural := strings.ToLower(kind) + "s"
			group, resources := permissions(plural)
			all = append(all, operator(name, group, resources, "")...)
			all = append(all, strings.Replace(crd(kind, ""), "served: true", "served: true, subresources: {status: {}}", 1),
				strings.NewReplacer("check", fmt.Sprint("check", i), "name: operator", "name: "+name).Replace(webhook(intercepts(plural), "")))
			for j := range instances {
				all = append(all, object(kind, fmt.Sprint("i", j), ""))
			}
		}
		return all
	}
	own := func(plural string) (string, string) { return "example.com", plural }
	same := func(plural string) string { return plural }
	first := func(string) string { return "kind0s, kind1s, kind2s, kind3s, kind4s" }
	everyKind := func(string) string {
		plurals := make([]string, n)
		for i := range plurals {
			plurals[i] = fmt.Sprintf("kind%ds", i)
		}
		return strings.Join(plurals, ", ")
	}
	oneAccount := build(own, same)
	for i := range n {
		oneAccount = replaced(oneAccount, fmt.Sprintf("serviceAccountName: operator%d,", i), "serviceAccountName: operator0,")
		oneAccount = replaced(oneAccount, fmt.Sprintf("namespace: shop, name: operator%d}]", i), "namespace: shop, name: operator0}]")
	}
	return map[string][]string{
		"apart":                    build(own, same),
		"all may write all":        build(func(string) (string, string) { return "'*'", "'*'" }, same),
		"all intercept five kinds": build(own, first),
		"all intercept every kind": build(own, everyKind),
		"one account":              oneAccount,
	}
}

func edges(s steps) (n int) {
	for _, step := range s.Steps {
		n += len(step.After)
	}
	return n
}

func scenes(objects []string) map[string]scene {
	return map[string]scene{"install": {wanted: objects}, "delete": {installed: objects, deletes: true}}
}

func TestEdgesGrowWithTheObjectsAndNotWithTheirPairs(t *testing.T) {
	large := shapes(60, 4)
	for shape, small := range shapes(6, 4) {
		for operation, scene := range scenes(small) {
			few, many := scene.plan(t), scenes(large[shape])[operation].plan(t)
			if many.expect(); edges(few) < len(small) || edges(many) > 12*edges(few) {
				t.Errorf("%s, %s: %d objects have %d edges, and ten times as many have %d", shape, operation, len(small), edges(few), edges(many))
			}
		}
	}
}

func TestASharedGateKeepsEveryWait(t *testing.T) {
	all := shapes(6, 4)
	for i := range 6 {
		name := fmt.Sprint("operator", i)
		scene{wanted: all["all intercept every kind"]}.plan(t).expect(wait{"apply Kind5/i3", fmt.Sprintf("webhook check%d.example.com", i), "its webhooks"})
		scene{wanted: all["all may write all"]}.plan(t).expect(wait{"ready Kind5/i3", "ready Deployment/" + name, "its controllers are ready"})
		scene{wanted: all["one account"]}.plan(t).expect(wait{"apply Deployment/operator5", "apply ClusterRoleBinding/" + name, "its permissions"})
	}
}

func TestOnlyTheWaitThatClosesACycleGivesWayBehindASharedGate(t *testing.T) {
	var objects []string
	for i := range 5 {
		name := fmt.Sprint("operator", i)
		objects = append(objects, object("Secret", fmt.Sprint("other", i), ""),
			strings.NewReplacer("check", fmt.Sprint("check", i), "name: operator", "name: "+name).Replace(webhook("secrets", "failurePolicy: Ignore")))
	}
	s := scene{wanted: slices.Concat(objects, operator("operator0", "example.com", "widgets", mounting("zzz")), []string{object("Secret", "zzz", "")})}.plan(t)
	s.expect(
		wait{"apply Secret/other4", "webhook check0.example.com", "its webhooks"},
		wait{"apply Secret/zzz", "webhook check0.example.com", ""},
		wait{"apply Secret/zzz", "webhook check4.example.com", "webhook check4.example.com"},
		wait{"apply ValidatingWebhookConfiguration/check0", "apply Secret/zzz", "Secret shop/zzz, which its backend needs"},
	)
}

// BenchmarkPlan takes the planner through all its stages, for about 1,000, 10,000 and 30,000 objects.
func BenchmarkPlan(b *testing.B) {
	sizes := []map[string][]string{shapes(20, 44), shapes(200, 44), shapes(600, 44)}
	for _, shape := range []string{"apart", "all may write all", "all intercept five kinds", "all intercept every kind", "one account"} {
		for _, size := range sizes {
			b.Run(fmt.Sprintf("%s/%d", shape, len(size[shape])), func(b *testing.B) {
				objects := parse(b, size[shape])
				b.ReportAllocs()
				var s steps
				for b.Loop() {
					s = scene{}.planFor(b, objects)
				}
				b.ReportMetric(float64(edges(s)), "edges")
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*len(objects)), "µs/object")
			})
		}
	}
}
