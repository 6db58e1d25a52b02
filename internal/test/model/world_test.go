package model

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
)

type object = *unstructured.Unstructured

// kind is one of the kinds that a world has objects of.
type kind struct {
	name, group, plural string
	clusterScoped       bool
	// values is the field in which it holds values, if it does.
	values string
}

func (k kind) resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: k.group, Version: "v1", Resource: k.plural}
}

// world is one seed's part of a cluster: two namespaces and an API group. It knows what must not be lost.
type world struct {
	*testing.T
	config *rest.Config
	c      *kube.Cluster
	// home is the release's namespace, and also names the API group.
	home, other string

	configMap, secret, claim, deployment, statefulSet kind
	// store is a kind that the release ships. Note and vault are a third party's.
	store, note, vault kind

	mu     sync.Mutex
	random *rand.Rand
	serial int
	// acknowledged has where each value was written that the server took from a writer other than Dunnage.
	acknowledged map[string]string
	// contested has the last value that a writer put into the field which the bundle sets too, and the round of that.
	contested map[types.UID]contest
	round     int
	// claims has every PersistentVolumeClaim that is owed to someone.
	claims map[types.UID]string
	diary  []string
}

type contest struct {
	value string
	round int
}

func newWorld(t *testing.T, config *rest.Config, name string, seed uint64) *world {
	c, err := kube.New(config)
	if err != nil {
		t.Fatal(err)
	}
	group := name + ".example.com"
	w := &world{
		T: t, config: config, c: c, home: name, other: name + "-other", random: rand.New(rand.NewPCG(seed, 0)),
		configMap: kind{name: "ConfigMap", plural: "configmaps", values: "data"}, secret: kind{name: "Secret", plural: "secrets", values: "data"},
		claim:      kind{name: "PersistentVolumeClaim", plural: "persistentvolumeclaims"},
		deployment: kind{name: "Deployment", group: "apps", plural: "deployments"}, statefulSet: kind{name: "StatefulSet", group: "apps", plural: "statefulsets"},
		store: kind{name: "Store", group: group, plural: "stores", values: "spec"}, note: kind{name: "Note", group: group, plural: "notes", values: "spec"},
		vault:        kind{name: "Vault", group: group, plural: "vaults", values: "spec", clusterScoped: true},
		acknowledged: map[string]string{}, contested: map[types.UID]contest{}, claims: map[types.UID]string{},
	}
	client := sandboxtest.NewClient(t, config)
	client.Apply(sandboxtest.Ref("v1", "Namespace", "", w.other), crdOf(w.note), crdOf(w.vault))
	if w.chance(0.5) { // Otherwise the release creates its namespace, and a delete may take it.
		client.Apply(sandboxtest.Ref("v1", "Namespace", "", w.home))
	}
	sandboxtest.Eventually(t, func() error {
		served, err := c.Catalog(t.Context())
		if err == nil && len(served.Kinds[schema.GroupKind{Group: group, Kind: "Note"}].Versions)+len(served.Kinds[schema.GroupKind{Group: group, Kind: "Vault"}].Versions) < 2 {
			err = fmt.Errorf("the kinds of %s are not served yet", group)
		}
		return err
	})
	return w
}

func parse(format string, args ...any) object {
	return fixture.Objects(fmt.Sprintf(format, args...))[0]
}

func crdOf(k kind) object {
	scope := "Namespaced"
	if k.clusterScoped {
		scope = "Cluster"
	}
	return parse(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.%[2]s},
  spec: {group: %[2]s, scope: %[3]s, names: {kind: %[4]s, plural: %[1]s}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, additionalProperties: {type: string}}}}}}]}}`, k.plural, k.group, scope, k.name)
}

func (w *world) kinds() []kind {
	return []kind{w.configMap, w.secret, w.claim, w.deployment, w.statefulSet, w.store, w.note, w.vault}
}

func (w *world) kindOf(o object) kind {
	return w.kinds()[slices.IndexFunc(w.kinds(), func(k kind) bool { return k.name == o.GetKind() })]
}

func (w *world) intN(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.random.IntN(n)
}

func (w *world) chance(p float64) bool { return float64(w.intN(1000)) < 1000*p }

func pick[T any](w *world, choices ...T) T { return choices[w.intN(len(choices))] }

// unique returns a name or a value that is in no other.
func (w *world) unique(prefix string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.serial++
	return fmt.Sprintf("%s%05d", prefix, w.serial)
}

func (w *world) tell(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.diary = append(w.diary, fmt.Sprintf(format, args...))
}

func describe(o object) string {
	return o.GetKind() + "/" + strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/")
}

// stored returns a value as an object of this kind has it.
func (k kind) stored(value string) string {
	if k.name == "Secret" {
		return base64.StdEncoding.EncodeToString([]byte(value))
	}
	return value
}

// build returns an object with a value in the field that both the bundle and others write.
func (w *world) build(k kind, namespace, name, value string) object {
	const claimSpec = `{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`
	pods := fmt.Sprintf(`selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: c, image: "example.com/app:1"}]}}`, name)
	content := fmt.Sprintf(`%s: {contested: %q}`, k.values, k.stored(value))
	switch k {
	case w.claim:
		content = "spec: " + claimSpec
	case w.deployment:
		content = "spec: {replicas: 0, " + pods + "}"
	case w.statefulSet:
		content = fmt.Sprintf(`spec: {replicas: %d, podManagementPolicy: Parallel, %s, volumeClaimTemplates: [{metadata: {name: data}, spec: %s}],
  persistentVolumeClaimRetentionPolicy: {whenDeleted: %s, whenScaled: %s}}`, 1+w.intN(2), pods, claimSpec, pick(w, "Retain", "Delete"), pick(w, "Retain", "Delete"))
	}
	o := parse(`{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}`, k.resource().GroupVersion(), k.name, name, content)
	if !k.clusterScoped {
		o.SetNamespace(namespace)
	}
	return o
}

// live lists the world's objects, less those of Kubernetes and Dunnage themselves.
func (w *world) live() (all []object) {
	for _, k := range w.kinds() {
		namespaces := []string{w.home, w.other}
		if k.clusterScoped {
			namespaces = []string{""}
		}
		for _, namespace := range namespaces {
			err := w.c.Each(w.Context(), k.resource(), namespace, func(o object) error {
				if o.GetName() != "kube-root-ca.crt" && !strings.HasPrefix(o.GetName(), "dunnage.") {
					all = append(all, o)
				}
				return nil
			})
			if err != nil && !apierrors.IsNotFound(err) {
				w.Errorf("list %s: %v", k.plural, err)
			}
		}
	}
	return all
}

// write has another writer put a new value into an object, under a new key or in the contested field.
func (w *world) write(o object) {
	k := w.kindOf(o)
	if k.values == "" {
		return
	}
	value, key := w.unique("value"), w.unique("key")
	wantsContested := w.chance(0.3)
	w.mu.Lock()
	if earlier := w.contested[o.GetUID()]; wantsContested && earlier.round < w.round {
		// A writer that replaces its own value has not lost it. The last round's check has covered that one.
		delete(w.acknowledged, earlier.value)
		key, w.contested[o.GetUID()] = "contested", contest{k.stored(value), w.round}
	}
	w.mu.Unlock()
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},%q:{%q:%q}}`, o.GetUID(), k.values, key, k.stored(value))
	_, err := w.c.Dynamic.Resource(k.resource()).Namespace(o.GetNamespace()).
		Patch(w.Context(), o.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "writer"})
	if err == nil {
		w.acknowledge(k.stored(value), o)
	}
}

func (w *world) acknowledge(stored string, o object) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.acknowledged[stored] = describe(o)
}

// addDependents creates some objects, each with one or two owners among those that exist, and returns all that then exist.
func (w *world) addDependents(count int) []object {
	all := slices.DeleteFunc(w.live(), func(o object) bool { return o.GetDeletionTimestamp() != nil })
	for ; count > 0 && len(all) > 0; count-- {
		owners := []object{pick(w, all...)}
		k, namespace := pick(w, w.configMap, w.secret, w.claim, w.claim, w.deployment, w.store, w.note), owners[0].GetNamespace()
		if namespace == "" {
			k, namespace = pick(w, k, k, w.vault), pick(w, w.home, w.other)
		}
		second := pick(w, all...)
		inReach := second.GetNamespace() == "" || second.GetNamespace() == namespace && !k.clusterScoped
		if inReach && second != owners[0] && w.chance(0.4) {
			owners = append(owners, second)
		}
		value := w.unique("value")
		o := w.build(k, namespace, w.unique("dependent"), value)
		var refs []metav1.OwnerReference
		var names []string
		for i, owner := range owners {
			refs = append(refs, metav1.OwnerReference{APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: owner.GetUID(),
				Controller: new(i == 0), BlockOwnerDeletion: new(w.chance(0.5))})
			names = append(names, describe(owner))
		}
		o.SetOwnerReferences(refs)
		created, err := w.c.Create(w.Context(), k.resource(), o, kube.Write{Manager: "operator"})
		if err != nil {
			continue // Its namespace or its kind has gone with the release.
		}
		w.tell("%s is owned by %v", describe(created), names)
		all = append(all, created)
		if k == w.claim {
			w.claims[created.GetUID()] = describe(created)
		} else if k.values != "" {
			w.acknowledge(k.stored(value), created)
			w.contested[created.GetUID()] = contest{k.stored(value), w.round}
		}
	}
	return all
}
