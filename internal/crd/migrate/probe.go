package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
)

// prober asks the server which of one object's managedFields entries own each of its nodes.
type prober struct {
	*migration
	obj     *unstructured.Unstructured
	entries []entry
	// status is set if the status is written through a subresource.
	status bool
}

// owners returns the indexes of the entries that own each node.
//
// Most fields have the same path in both versions, so the nodes are grouped by
// the entries that list their path, and one probe confirms a whole group. Only
// a group that fails it is probed node by node.
func (p *prober) owners(ctx context.Context, nodes []node) ([][]int, error) {
	owners := make([][]int, len(nodes))
	groups := map[string][]int{}
	for i, n := range nodes {
		for j, e := range p.entries {
			if e.set.Has(n.path) {
				owners[i] = append(owners[i], j)
			}
		}
		ownedListItem := n.item > 0 && owners[i] != nil
		if n.other != nil && !ownedListItem {
			key := fmt.Sprint(owners[i], p.subresource(n), n.item > 0)
			groups[key] = append(groups[key], i)
		}
	}
	for _, group := range groups {
		var members []node
		for _, i := range group {
			members = append(members, nodes[i])
		}
		if len(group) > 1 {
			found, answered, err := p.probe(ctx, members...)
			if err != nil {
				return nil, err
			}
			if answered && slices.Equal(found, owners[group[0]]) {
				continue
			}
		}
		for _, i := range group {
			found, answered, err := p.probe(ctx, nodes[i])
			if err != nil {
				return nil, err
			}
			// No conflict does not disprove a path that an entry lists: the
			// webhook may have turned the varied value back into the old one.
			if answered && len(found) > 0 {
				owners[i] = found
			}
		}
	}
	return owners, nil
}

func (p *prober) subresource(n node) []string {
	if p.status && *n.path[0].FieldName == "status" {
		return []string{"status"}
	}
	return nil
}

// probe returns the entries that a change to these nodes conflicts with. It has
// no answer if the server could not get as far as looking for conflicts.
func (p *prober) probe(ctx context.Context, nodes ...node) (found []int, answered bool, err error) {
	err = p.apply(ctx, nodes, p.subresource(nodes[0]))
	switch {
	case err == nil || kube.Inadmissible(err):
		return nil, true, nil
	case apierrors.IsConflict(err) && hasDetails(err):
		for i, e := range p.entries {
			if kube.ConflictsWith(err, fields.ManagerID(e.ManagedFieldsEntry)) {
				found = append(found, i)
			}
		}
		return found, true, nil
	case kube.WebhookDown(err):
		// Either the webhook could not convert the varied value, or it is down. An empty apply tells which.
		if err := p.apply(ctx, nil, nil); kube.WebhookDown(err) {
			return nil, false, err
		}
		return nil, false, nil
	case kube.ForbiddenByRBAC(err) || kube.Unmergeable(err):
		return nil, false, nil
	}
	return nil, false, err
}

func hasDetails(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Details != nil
}

// apply makes a dry-run apply that sets each node to its other value.
func (p *prober) apply(ctx context.Context, nodes []node, subresource []string) error {
	body := &unstructured.Unstructured{}
	body.SetGroupVersionKind(p.obj.GroupVersionKind())
	body.SetName(p.obj.GetName())
	for _, n := range nodes {
		put(body.Object, n.path, n.other)
	}
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	client := p.cluster.Dynamic.Resource(p.resource).Namespace(p.obj.GetNamespace())
	options := metav1.PatchOptions{FieldManager: manager, DryRun: []string{metav1.DryRunAll}}
	var final error
	err = kube.Retry(ctx, func() error {
		_, err := client.Patch(ctx, p.obj.GetName(), types.ApplyPatchType, data, options, subresource...)
		if kube.Unmergeable(err) {
			final = err // The server reports this as an internal error, but a retry would fail too.
			return nil
		}
		if kube.Deleted(err, p.resource) {
			return nil
		}
		return err
	})
	return errors.Join(err, final)
}
