package check

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	kubeversion "k8s.io/apimachinery/pkg/version"
)

// life has the versions of Kubernetes in which an API was introduced, deprecated and removed. Each is nil if there is
// none.
type life struct{ introduced, deprecated, removed *version.Version }

func (a apis) reached(release *version.Version) bool {
	return release != nil && a.version.AtLeast(release)
}

func (a apis) lifeOf(gvk schema.GroupVersionKind) life {
	t := a.types[gvk]
	if t == nil {
		return life{removed: removalOfDropped(gvk)}
	}
	var l life
	release := func(major, minor int) *version.Version { return version.MajorMinor(uint(major), uint(minor)) }
	object := reflect.New(t).Interface()
	if o, ok := object.(interface{ APILifecycleIntroduced() (int, int) }); ok {
		l.introduced = release(o.APILifecycleIntroduced())
	}
	if o, ok := object.(interface{ APILifecycleDeprecated() (int, int) }); ok {
		l.deprecated = release(o.APILifecycleDeprecated())
	}
	if o, ok := object.(interface{ APILifecycleRemoved() (int, int) }); ok {
		l.removed = release(o.APILifecycleRemoved())
	}
	return l
}

// removalOfDropped returns the version of Kubernetes that removed an API whose Go type is no longer in k8s.io/api.
func removalOfDropped(gvk schema.GroupVersionKind) *version.Version {
	minor, ok := map[string]uint{
		"extensions/v1beta1 PodSecurityPolicy":        16,
		"batch/v2alpha1 CronJob":                      21,
		"policy/v1beta1 PodSecurityPolicy":            25,
		"autoscaling/v2beta1 HorizontalPodAutoscaler": 25,
		"autoscaling/v2beta2 HorizontalPodAutoscaler": 26,
	}[gvk.GroupVersion().String()+" "+gvk.Kind]
	if !ok {
		return nil
	}
	return version.MajorMinor(1, minor)
}

// advice returns a hint that names the replacement for an API: the most stable served version that has the same kind.
func (a apis) advice(gvk schema.GroupVersionKind) string {
	var served []schema.GroupVersionKind
	for other := range a.types {
		if other == gvk || !strings.EqualFold(other.Kind, gvk.Kind) {
			continue
		}
		if l := a.lifeOf(other); a.reached(l.introduced) && !a.reached(l.removed) {
			served = append(served, other)
		}
	}
	if len(served) == 0 {
		return "Replace or remove the object"
	}
	best := slices.MinFunc(served, func(x, y schema.GroupVersionKind) int {
		return cmp.Or(kubeversion.CompareKubeAwareVersionStrings(y.Version, x.Version), strings.Compare(x.Group, y.Group))
	})
	return "Rewrite it as " + best.Kind + " in " + best.GroupVersion().String()
}
