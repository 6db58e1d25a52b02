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

// leaveNotice says what a deleted namespace leaves behind: in a ConfigMap of the controller's namespace, which lasts
// until someone deletes it, and in an Event and the log, which alerts can follow.
func (p *pass) leaveNotice(ctx context.Context, remaining []bundle.Ref, cause string) (v verdict, blocked bool) {
	if ctx.Err() != nil {
		return v, true // The next pass, or the next controller, finishes the removal.
	}
	if len(remaining) == 0 {
		return v, false
	}
	outside := newOutside(slices.Clone(remaining), p.Release.Namespace)
	name := fmt.Sprintf("remains.%s.%s.%.8s", p.key.Namespace, p.key.Name, p.uid)
	text := p.noticeText(outside, fmt.Sprintf("%.*s", maxMessage, p.secrets.Text(cause)), name)
	notice := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: p.namespace, Labels: map[string]string{v1.RemainsLabel: p.key.Namespace}},
		Data:       map[string]string{"notice": text},
	}
	where := fmt.Sprintf("see ConfigMap %s/%s", p.namespace, name)
	if err := client.IgnoreAlreadyExists(p.mgr.GetClient().Create(ctx, notice)); err != nil {
		if ctx.Err() != nil || p.retries < 2*remainsRetries {
			return p.trouble("", fmt.Errorf("leave a notice of the objects that remain: %w", err)), true
		}
		where = "see the controller's log"
	}
	// The Event is about the namespace, since one about the Release would have to be created in it.
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: p.key.Namespace}}
	message := fmt.Sprintf("the release %s leaves %s behind; %s. The first is %s",
		p.Release, tally.Of(len(remaining), "object"), where, outside.Refs[0])
	p.events.Eventf(namespace, nil, corev1.EventTypeWarning, v1.ReasonObjectsRemain, "Remove", "%.*s", maxNote, message)
	log.FromContext(ctx).Info(v1.ReasonObjectsRemain, "message", text)
	return v, false
}

// noticeText can be given to a shell once it has been read. The commands that could delete data are commented out.
func (p *pass) noticeText(outside Outside, cause, name string) string {
	lines := []string{
		fmt.Sprintf("# The namespace of the release %s was deleted, and the release's record with it.", p.Release),
		"# The objects below remain, because " + strings.Join(strings.Fields(cause), " "),
		"# A webhook among them that calls a Service in that namespace now fails, and may block others' requests.",
		"# To remove them in order and with backups, create the namespace and the Release again, and then delete the Release.",
		"# Or else delete them yourself:",
	}
	for _, ref := range outside.Refs {
		line := "kubectl delete --ignore-not-found " + shellWord(strings.TrimSuffix(strings.ToLower(ref.Kind)+"."+ref.Group, "."))
		if ref.Namespace != "" {
			line += " -n " + shellWord(ref.Namespace)
		}
		line += " -- " + shellWord(ref.Name)
		if meta.HoldsData(ref) || meta.IsInstance(ref) || meta.IsSecret(ref) || meta.IsStatefulSet(ref) {
			line = "# This may delete data: " + line
		}
		lines = append(lines, line)
	}
	if outside.Omitted+p.Outside.Omitted > 0 {
		lines = append(lines, "# There may be more, with the labels "+meta.Selector(p.Release, bundle.Ref{}))
	}
	lines = append(lines, fmt.Sprintf("# Then delete this notice: kubectl delete configmap %s -n %s", name, p.namespace))
	return strings.Join(lines, "\n") + "\n"
}

// shellWord quotes a name if need be. A tenant chooses it, and that of a role may have almost any character.
func shellWord(name string) string {
	if strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789.:-") == "" {
		return name
	}
	oneLine := strings.NewReplacer("\n", " ", "\r", " ").Replace(name)
	return "'" + strings.ReplaceAll(oneLine, "'", `'\''`) + "'"
}
