package rukpak

import (
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/controller/reconciler"
	"dunnage.dev/dunnage/internal/controller/release"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/plan"
)

const settingsPath = "spec.config."

// config is spec.config. Rukpak defines only Values. The other fields mean what they
// mean in a Release. Without them, a user would have no way to get past a refusal.
type config struct {
	Values          string           `json:"values"`
	WatchNamespaces []string         `json:"watchNamespaces"`
	PlainHTTP       bool             `json:"plainHTTP"`
	Interval        *metav1.Duration `json:"interval"`
	RetryInterval   *metav1.Duration `json:"retryInterval"`
	Timeout         *metav1.Duration `json:"timeout"`
	Suspend         bool             `json:"suspend"`
	Allow           []v1.Permit      `json:"allow"`
	Adopt           bool             `json:"adopt"`
	NoWait          bool             `json:"noWait"`
	Instances       v1.Instances     `json:"instances"`
	KeepVolumes     bool             `json:"keepVolumes"`
	Deletion        v1.Deletion      `json:"deletion"`
}

// readConfig decodes and validates spec.config. The installed CRD may be rukpak's own, which has no schema for it.
func readConfig(raw *runtime.RawExtension) (c config, err error) {
	if raw == nil {
		return c, nil
	}
	unknown, err := kjson.UnmarshalStrict(raw.Raw, &c)
	if err == nil {
		err = errors.Join(append(unknown, c.check())...)
	}
	if err != nil {
		return config{}, fmt.Errorf("spec.config is not valid: %w", err)
	}
	return c, nil
}

func (c config) check() error {
	choices := []v1.Instances{"", v1.DeleteInstances, v1.KeepInstances, v1.OrphanInstances}
	deletes := c.Deletion.Policy == "" || c.Deletion.Policy == v1.DeleteRelease
	losses := permit.Losses()
	outOfRange := func(d *metav1.Duration) bool {
		if d == nil {
			return false
		}
		return d.Duration < time.Second || d.Duration > 8760*time.Hour
	}
	invalidPermit := func(p v1.Permit) bool { return !slices.Contains(losses, plan.Code(p.Code)) || p.Object == "" }
	hasDeleteSettings := c.Deletion.CRDs || c.Deletion.Instances != ""
	switch {
	case slices.ContainsFunc([]*metav1.Duration{c.Interval, c.RetryInterval, c.Timeout}, outOfRange):
		return errors.New("a duration must be from 1s to 8760h")
	case !slices.Contains(choices, c.Instances) || !slices.Contains(choices, c.Deletion.Instances):
		return errors.New("instances must be Delete, Keep or Orphan")
	case !deletes && c.Deletion.Policy != v1.KeepRelease && c.Deletion.Policy != v1.ForgetRelease:
		return errors.New("deletion.policy must be Delete, Keep or Forget")
	case !deletes && hasDeleteSettings:
		return errors.New("deletion.crds and deletion.instances need the policy Delete")
	case slices.ContainsFunc(c.Allow, invalidPermit):
		return fmt.Errorf("each entry of allow needs an object, and one of the codes %v", losses)
	}
	return nil
}

func (c config) spec() reconciler.Spec {
	s := release.Settings(v1.ReleaseSpec{
		Interval: c.Interval, RetryInterval: c.RetryInterval, Timeout: c.Timeout, Suspend: c.Suspend,
		Allow: c.Allow, Adopt: c.Adopt, NoWait: c.NoWait, Instances: c.Instances, KeepVolumes: c.KeepVolumes, Deletion: c.Deletion,
	})
	s.SettingsPath = settingsPath
	return s
}

func (c config) configure(s origin.Source) origin.Source {
	s.WatchNamespaces, s.PlainHTTP = c.WatchNamespaces, s.PlainHTTP || c.PlainHTTP
	if c.Values != "" {
		s.Values = []origin.Values{{Name: "spec.config.values", Data: []byte(c.Values)}}
	}
	return s
}
