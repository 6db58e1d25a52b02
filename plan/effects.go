package plan

import (
	"strings"

	"dunnage.dev/dunnage/bundle"
)

// Effects is the summary of a plan: what a reviewer has to know before approving it. Each list is complete.
type Effects struct {
	Deletions []Deletion `json:"deletions,omitempty"`
	Rewrites  []Rewrite  `json:"rewrites,omitempty"`
	Workloads []Rollout  `json:"workloads,omitempty"`
	// Permissions are those that someone gains. The grant with the most dangerous rule is first.
	Permissions []Grant `json:"permissions,omitempty"`
	// CRDs has the changes after which a CRD may reject an object, drop a field or fail a client.
	CRDs []SchemaChange `json:"crds,omitempty"`
}

// Deletion is an object that is deleted, or a set of objects that has a Title and a Count.
type Deletion struct {
	// Action is delete, orphan or recreate. It is another where the object stays and only what it Takes goes, as when a
	// StatefulSet is scaled down.
	Action Action      `json:"action"`
	Ref    bundle.Ref  `json:"object,omitzero"`
	Title  string      `json:"title,omitempty"`
	Count  int         `json:"count,omitempty"`
	Notes  []string    `json:"notes,omitempty"`
	Takes  []KindCount `json:"takes,omitempty"`
}

// Rewrite is stored data that is replaced.
type Rewrite struct {
	// Action is that of the step. With migrate, detach and narrow, Ref is a CRD, and Count of its custom resources are
	// stored in Version or lose Fields. With repoint, Count objects get new owner references. With any other, Fields of
	// the object Ref lose their values.
	Action  Action     `json:"action"`
	Ref     bundle.Ref `json:"object,omitzero"`
	Count   int        `json:"count,omitempty"`
	Version string     `json:"version,omitempty"`
	Fields  []string   `json:"fields,omitempty"`
}

// PodEffect says what happens to the Pods of a workload.
type PodEffect string

// The effects on Pods. Later versions may add more.
const (
	PodsStart      PodEffect = "start"
	PodsRestart    PodEffect = "restart"
	PodsScale      PodEffect = "scale"    // Only their number changes.
	PodsRun        PodEffect = "run"      // They run once, as those of a Job or a hook do.
	PodsLater      PodEffect = "later"    // Only later Pods get the template, as with a CronJob or the strategy OnDelete.
	PodsByOperator PodEffect = "operator" // A custom resource names another image, so its operator may restart them.
)

// Rollout is a workload whose Pods are affected.
type Rollout struct {
	Ref    bundle.Ref `json:"object"`
	Effect PodEffect  `json:"effect"`
	// Images has one entry for each container, changed or not.
	Images []Image `json:"images,omitempty"`
	// Replicas is set if their number changes.
	Replicas *Change `json:"replicas,omitempty"`
}

// Image is the image of a container. Before is empty for a new container, and After for one that goes.
type Image struct {
	// Container is the container's name or, in a custom resource, the path of the field.
	Container string `json:"container"`
	Before    string `json:"before,omitempty"`
	After     string `json:"after,omitempty"`
}

// Grant is a set of RBAC permissions that someone gains.
type Grant struct {
	// Subjects are ServiceAccounts, Users and Groups of the release's bindings. If there are none, the permissions go to
	// whoever is bound to Roles.
	Subjects []bundle.Ref `json:"subjects,omitempty"`
	// Namespace is empty for the whole cluster.
	Namespace string `json:"namespace,omitempty"`
	// Roles are those that give the permissions.
	Roles []bundle.Ref `json:"roles"`
	// Hook is set if the binding is a hook.
	Hook bool `json:"hook,omitempty"`
	// Rules has the most dangerous first.
	Rules []Rule `json:"rules,omitempty"`
	// Unread are the roles that may give more than Rules has, because they or what they aggregate could not be read.
	Unread []bundle.Ref `json:"unread,omitempty"`
}

// Risk says why a rule deserves a close look.
type Risk string

// The risks of a rule. Later versions may add more.
const (
	RiskWildcard   Risk = "wildcard"
	RiskEscalation Risk = "escalation" // It has the verb escalate, bind or impersonate.
	RiskSensitive  Risk = "sensitive"  // It can lead to more permissions, as reading Secrets or creating Pods can.
)

// Rule allows some verbs on resources of one API group, or on URLs.
type Rule struct {
	Verbs     []string `json:"verbs"`
	Group     string   `json:"group,omitempty"`
	Resources []string `json:"resources,omitempty"`
	Names     []string `json:"names,omitempty"`
	URLs      []string `json:"urls,omitempty"`
	Risk      Risk     `json:"risk,omitempty"`
}

// String returns a text such as "get, list on deployments, statefulsets in apps".
func (r Rule) String() string {
	text := strings.Join(r.Verbs, ", ") + " on " + strings.Join(r.Resources, ", ") + strings.Join(r.URLs, ", ")
	switch r.Group {
	case "":
	case "*":
		text += " in every API group"
	default:
		text += " in " + r.Group
	}
	if len(r.Names) > 0 {
		text += ", named " + strings.Join(r.Names, ", ")
	}
	return text
}

// SchemaChange is one change to a CRD.
type SchemaChange struct {
	CRD string `json:"crd"`
	// Version is empty for a change to the CRD as a whole.
	Version string `json:"version,omitempty"`
	Field   string `json:"field,omitempty"`
	// Removed is set if Field goes or, where that is empty, Version goes or is no longer served.
	Removed bool `json:"removed,omitempty"`
	// Text describes the change, and names the version.
	Text string `json:"text"`
}
