package rehearse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// otherUserManager is the field manager of the other user.
const otherUserManager = "another-user"

// discoveryLag is how long a new CRD may take to be served.
const discoveryLag = 3 * time.Second

// user creates objects as someone who has nothing to do with the release.
type user struct {
	*rehearsal
	resources  map[metav1.TypeMeta]*metav1.APIResource
	namespaces map[string]bool
}

func (r *rehearsal) createUserObjects(ctx context.Context, step *verdict.Step) error {
	b, err := r.load(ctx, step, r.With, nil)
	if err != nil {
		return err
	}
	objects, findings := planner.Render(b, r.Release.Namespace)
	step.Findings = append(step.Findings, findings...)
	if findings.Refused() {
		return dunnage.ErrRefused
	}
	secrets := redact.New()
	secrets.AddBundle(b)
	u := user{r, map[metav1.TypeMeta]*metav1.APIResource{}, map[string]bool{}}
	for _, object := range objects {
		err := u.create(ctx, object)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			cause := secrets.Unless(r.ShowSecrets).Text(redact.About(object.Unstructured).Unless(r.ShowSecrets).Text(err.Error()))
			step.Findings = append(step.Findings, plan.Finding{
				Severity: plan.Error, Code: code.NotCreated, Ref: object.Ref(), Origin: object.Origin, Summary: cause,
				Hint: "Give objects that are valid for the bundle that is installed first, and that are not part of it.",
			})
		}
	}
	step.Summary = fmt.Sprintf("%d created as another user", len(r.witnesses))
	// An upgrade waits for the operator itself, and reports what is not ready as a part of its impact.
	upgrades := r.From != nil || r.original != nil
	if !r.operated || upgrades || step.Findings.Refused() {
		return nil
	}
	return r.awaitReconciled(ctx, step, secrets.Unless(r.ShowSecrets))
}

func (u user) create(ctx context.Context, given bundle.Object) error {
	served, err := u.resource(ctx, given)
	if err != nil {
		return err
	}
	object := given.DeepCopy()
	if !served.Namespaced {
		object.SetNamespace("")
	} else if object.GetNamespace() == "" {
		object.SetNamespace(u.Release.Namespace)
	}
	if err := u.ensureNamespace(ctx, object.GetNamespace()); err != nil {
		return err
	}
	resource := object.GroupVersionKind().GroupVersion().WithResource(served.Name)
	var stored *unstructured.Unstructured
	if object.GetName() != "" {
		stored, err = u.cluster.Get(ctx, resource, object.GetNamespace(), object.GetName())
		// A kind that is not served has no objects, and the write below reports the kind.
		if err := kube.IgnoreNotServed(err); err != nil {
			return err
		}
	}
	if stored != nil && meta.IsNamespace(given.Ref()) {
		return nil
	} else if stored != nil {
		return errors.New("it exists already")
	}
	err = await(ctx, u.Timeout, func() (done bool, err error) {
		if object.GetName() == "" {
			stored, err = u.cluster.Create(ctx, resource, object, kube.Write{Manager: otherUserManager})
		} else {
			stored, err = u.cluster.Apply(ctx, resource, object, kube.Write{Manager: otherUserManager})
		}
		return !kube.WebhookDown(err), err
	})
	if err != nil {
		return err
	}
	w := newWitness(bundle.Object{Unstructured: object, Origin: given.Origin}, stored, resource)
	// The objects of a CRD that this user created must survive the deletion of the release's CRDs.
	w.releaseKind = w.crd != "" && !slices.ContainsFunc(u.witnesses, func(other *witness) bool { return other.ref == meta.CRDRef(w.crd) })
	u.witnesses = append(u.witnesses, w)
	return nil
}

// resource finds an object's kind, and gives a controller that runs time to register it.
func (u user) resource(ctx context.Context, object bundle.Object) (*metav1.APIResource, error) {
	key := metav1.TypeMeta{APIVersion: object.GetAPIVersion(), Kind: object.GetKind()}
	if _, asked := u.resources[key]; !asked {
		limit := discoveryLag
		if u.sandbox.Request().Info().RunsAny() {
			limit = min(u.Timeout, 30*time.Second)
		}
		err := await(ctx, limit, func() (bool, error) {
			all, err := u.cluster.Resources(ctx, object.GroupVersionKind().GroupVersion())
			u.resources[key] = nil
			for _, r := range all {
				if r.Kind == key.Kind && !strings.Contains(r.Name, "/") {
					u.resources[key] = &r
				}
			}
			return err != nil || u.resources[key] != nil, err
		})
		if err != nil {
			return nil, err
		}
	}
	if u.resources[key] == nil {
		return nil, fmt.Errorf("the cluster does not serve %s in %s", key.Kind, key.APIVersion)
	}
	return u.resources[key], nil
}

func (u user) ensureNamespace(ctx context.Context, name string) error {
	if name == "" || u.namespaces[name] {
		return nil
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := u.cluster.Core.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{FieldManager: otherUserManager})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	u.namespaces[name] = true
	return nil
}

// await calls try until it is done or the time is up, and returns its last error.
func await(ctx context.Context, limit time.Duration, try func() (done bool, err error)) error {
	deadline := time.Now().Add(limit)
	return kube.Backoff{First: pollTime}.Poll(ctx, func() (bool, error) {
		done, err := try()
		if done || time.Now().After(deadline) {
			return true, err
		}
		return false, nil
	})
}
