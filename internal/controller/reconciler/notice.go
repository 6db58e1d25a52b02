package reconciler

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
)

// leaveNotice lists the objects that a deleted namespace leaves behind. The list goes into a ConfigMap in the controller's
// namespace, which lasts until someone deletes it. An Event and a log line are there for alerts.
func (r *reconciliation) leaveNotice(ctx context.Context, remaining []bundle.Ref, cause string) (out outcome, blocked bool) {
	if ctx.Err() != nil {
		return outcome{}, true // The next reconciliation, or the next leader, finishes the removal.
	}
	if len(remaining) == 0 {
		return outcome{}, false
	}
	outside := newOutside(slices.Clone(remaining), r.spec.Release.Namespace)
	name := fmt.Sprintf("remains.%s.%s.%.8s", r.key.Namespace, r.key.Name, r.uid)
	text := r.noticeText(outside, r.publicMessage(cause), name)
	notice := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: r.ownNamespace, Labels: map[string]string{v1.RemainsLabel: r.key.Namespace}},
		Data:       map[string]string{"notice": text},
	}
	where := fmt.Sprintf("see ConfigMap %s/%s", r.ownNamespace, name)
	if err := client.IgnoreAlreadyExists(r.manager.GetClient().Create(ctx, notice)); err != nil {
		if ctx.Err() != nil || r.retries < 2*remainsRetries {
			return r.transientError("", fmt.Errorf("leave a notice of the objects that remain: %w", err)), true
		}
		where = "see the controller's log"
	}
	// The Event refers to the Namespace. One that referred to the Release would have to be created in the terminating namespace.
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.key.Namespace}}
	message := fmt.Sprintf("the release %s leaves %s behind; %s. The first is %s",
		r.spec.Release, tally.Of(len(remaining), "object"), where, outside.Refs[0])
	r.events.Eventf(namespace, nil, corev1.EventTypeWarning, v1.ReasonObjectsRemain, "Remove", "%.*s", maxEventNote, message)
	log.FromContext(ctx).Info(v1.ReasonObjectsRemain, "message", text)
	return outcome{}, false
}

// noticeText returns a shell script that deletes the remaining objects. The commands that could delete data are commented out.
func (r *reconciliation) noticeText(outside Outside, cause, name string) string {
	lines := []string{
		fmt.Sprintf("# The namespace of the release %s was deleted, and the release's record with it.", r.spec.Release),
		"# The objects below remain, because " + strings.Join(strings.Fields(cause), " "),
		"# A webhook among them that calls a Service in that namespace now fails, and may block other users' requests.",
		"# To remove them in order and with backups, create the namespace and the Release again, and then delete the Release.",
		"# Or else delete them yourself:",
	}
	for _, ref := range outside.Refs {
		line := "kubectl delete --ignore-not-found " + shellWord(strings.TrimSuffix(strings.ToLower(ref.Kind)+"."+ref.Group, "."))
		if ref.Namespace != "" {
			line += " -n " + shellWord(ref.Namespace)
		}
		line += " -- " + shellWord(ref.Name)
		if meta.ContainsData(ref) || meta.IsCustomResource(ref) || meta.IsSecret(ref) || meta.IsStatefulSet(ref) {
			line = "# This may delete data: " + line
		}
		lines = append(lines, line)
	}
	if outside.Omitted+r.spec.Outside.Omitted > 0 {
		lines = append(lines, "# There may be more, with the labels "+meta.Selector(r.spec.Release, bundle.Ref{}))
	}
	lines = append(lines, fmt.Sprintf("# Then delete this notice: kubectl delete configmap %s -n %s", name, r.ownNamespace))
	return strings.Join(lines, "\n") + "\n"
}

// shellWord quotes a name for a shell if necessary. A tenant chooses the names, and an RBAC object's name may contain almost any character.
func shellWord(name string) string {
	if strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789.:-") == "" {
		return name
	}
	oneLine := strings.NewReplacer("\n", " ", "\r", " ").Replace(name)
	return "'" + strings.ReplaceAll(oneLine, "'", `'\''`) + "'"
}
