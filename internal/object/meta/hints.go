package meta

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/health/rule"
)

const (
	dependsOnKey  = "config.kubernetes.io/depends-on"
	waveKey       = "argocd.argoproj.io/sync-wave"
	hookKey       = "helm.sh/hook"
	hookWeightKey = "helm.sh/hook-weight"
	hookDeleteKey = "helm.sh/hook-delete-policy"
	keepKey       = "helm.sh/resource-policy"
	// PolicyKey says how a CRD is shared with its controller.
	PolicyKey = "dunnage.dev/policy"
	// SeedPolicy is the value of PolicyKey on a CRD that its controller also writes.
	SeedPolicy = "seed"
	// IgnoreKey lists the fields of an object that Dunnage stops applying once another field manager has set them.
	IgnoreKey = "dunnage.dev/ignore-fields"
	// ReadyKey has a rule in CEL that says when an object is ready.
	ReadyKey = "dunnage.dev/ready"
	// FailedKey has a rule in CEL that says when an object has failed, and will never be ready.
	FailedKey = "dunnage.dev/failed"
)

// Hints is what an object's annotations ask of an installer.
type Hints struct {
	DependsOn []bundle.Ref
	Wave      int
	// Seed marks a CRD that its controller also writes.
	Seed bool
	Hook *Hook
}

// Hook is an object that Helm would create at a point of the run, and not track.
type Hook struct {
	Phases []string // Such as "pre-install".
	Weight int
	// DeleteOnSuccess deletes the object after its phase has succeeded, and DeleteOnFailure after the hook has failed.
	DeleteOnSuccess, DeleteOnFailure bool
}

// HintError is an annotation that cannot be understood.
type HintError struct{ Key, Cause string }

func (e *HintError) Error() string { return "annotation " + e.Key + ": " + e.Cause }

// IsOfAnotherTool reports whether the annotation is one of Argo CD or kpt, which only orders objects and which Helm ignores.
func (e *HintError) IsOfAnotherTool() bool { return e.Key == waveKey || e.Key == dependsOnKey }

// Keeps reports whether an object asks not to be deleted.
func Keeps(object metav1.Object) bool {
	return strings.EqualFold(strings.TrimSpace(object.GetAnnotations()[keepKey]), "keep")
}

// IsHook reports whether an object is annotated as a Helm hook.
func IsHook(object metav1.Object) bool { return hookOf(object.GetAnnotations()) != nil }

// HintsOf reads an object's hints. The error is a *HintError.
func HintsOf(object bundle.Object) (Hints, error) {
	annotations := object.GetAnnotations()
	policy := annotations[PolicyKey]
	hints := Hints{Seed: policy == SeedPolicy}
	validPolicy := hints.Seed && IsCRD(object.Ref())
	if policy != "" && !validPolicy {
		return hints, &HintError{PolicyKey, fmt.Sprintf("%q is not a policy of this kind; the only one is seed, on a CRD", policy)}
	}
	// A CRD is never treated as a hook, because deleting it after its phase would delete its custom resources.
	if !IsCRD(object.Ref()) {
		hints.Hook = hookOf(annotations)
	}
	if err := checkRules(object.Ref(), annotations); err != nil {
		return hints, err
	}
	if wave := strings.TrimSpace(annotations[waveKey]); wave != "" {
		var err error
		hints.Wave, err = strconv.Atoi(wave)
		if err != nil {
			return hints, &HintError{waveKey, fmt.Sprintf("%q is not a whole number", wave)}
		}
	}
	for _, target := range commaList(annotations[dependsOnKey]) {
		parts := strings.Split(target, "/")
		switch {
		case len(parts) == 3:
			hints.DependsOn = append(hints.DependsOn, bundle.Ref{Group: parts[0], Kind: parts[1], Name: parts[2]})
		case len(parts) == 5 && parts[1] == "namespaces":
			hints.DependsOn = append(hints.DependsOn, bundle.Ref{Group: parts[0], Namespace: parts[2], Kind: parts[3], Name: parts[4]})
		default:
			return hints, &HintError{dependsOnKey, fmt.Sprintf("%q is neither GROUP/KIND/NAME nor GROUP/namespaces/NAMESPACE/KIND/NAME", target)}
		}
	}
	return hints, nil
}

// HasRule reports whether an object says for itself when it is ready, or has failed.
func HasRule(object metav1.Object) bool {
	annotations := object.GetAnnotations()
	return annotations[ReadyKey] != "" || annotations[FailedKey] != ""
}

func checkRules(ref bundle.Ref, annotations map[string]string) error {
	for _, key := range []string{ReadyKey, FailedKey} {
		if annotations[key] == "" {
			continue
		}
		if IsCRD(ref) {
			return &HintError{key, "a CRD is ready once it is served; put the rule on its custom resources"}
		}
		if _, err := rule.Compile(annotations[key]); err != nil {
			return &HintError{key, err.Error()}
		}
	}
	return nil
}

var pathPart = regexp.MustCompile(`\[([^\]]*)\]|([^.\[]+)`)

// Ignored returns the paths that IgnoreKey lists. A path has its keys after
// dots or in brackets; in a list, the key is an item's name.
func Ignored(object metav1.Object) (paths [][]string) {
	for _, text := range commaList(object.GetAnnotations()[IgnoreKey]) {
		var path []string
		for _, match := range pathPart.FindAllStringSubmatch(text, -1) {
			path = append(path, match[1]+match[2])
		}
		paths = append(paths, path)
	}
	return paths
}

func hookOf(annotations map[string]string) *Hook {
	phases := commaList(strings.ToLower(annotations[hookKey]))
	if len(phases) == 0 {
		return nil
	}
	weight, _ := strconv.Atoi(annotations[hookWeightKey]) // Helm too reads a bad weight as zero.
	policies := commaList(strings.ToLower(annotations[hookDeleteKey]))
	return &Hook{
		Phases: phases, Weight: weight,
		DeleteOnSuccess: slices.Contains(policies, "hook-succeeded"),
		DeleteOnFailure: slices.Contains(policies, "hook-failed"),
	}
}

func commaList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}
