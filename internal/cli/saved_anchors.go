package cli

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/cli/planfile"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/plan"
)

// anchors are the values that can encrypt the key of a saved plan, in groups from the most secret to the least. A plan
// uses the first group that is not empty.
type anchors [][]planfile.Anchor

// readAnchors returns the anchors that this account can read:
//
//  1. The UID of the release's record. Every account that plans or applies reads it, and can then read the passwords anyway.
//  2. Before the first install, the UIDs of objects that every cluster and namespace has. That of kube-system
//     is not among them: it is in the file, and monitoring tools publish it as the cluster's ID.
//  3. For an account that may read none of them, the cluster's certificate authority from the kubeconfig.
func (a *app) readAnchors(ctx context.Context, release plan.Release) (anchors, error) {
	c, err := kube.New(a.conn.config)
	if err != nil {
		return nil, err
	}
	head := blob.Bucket{Use: meta.StoreRecord, Owner: release.Name}.HeadName()
	record, err := uidsOf(ctx, c, bundle.Ref{Kind: "Secret", Namespace: release.Namespace, Name: head})
	if err != nil {
		return nil, err
	}
	standard, err := uidsOf(ctx, c, meta.NamespaceRef("default"), meta.NamespaceRef(release.Namespace),
		bundle.Ref{Kind: "ServiceAccount", Namespace: release.Namespace, Name: "default"},
		bundle.Ref{Kind: "ConfigMap", Namespace: release.Namespace, Name: "kube-root-ca.crt"})
	if err != nil {
		return nil, err
	}
	authority, err := authorityOf(a.conn.config)
	return anchors{record, standard, authority}, err
}

func uidsOf(ctx context.Context, c *kube.Cluster, refs ...bundle.Ref) (found []planfile.Anchor, _ error) {
	for _, ref := range slices.Compact(refs) {
		object, err := c.Get(ctx, meta.Core(strings.ToLower(ref.Kind)+"s"), ref.Namespace, ref.Name)
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("read %s: %w", ref, err)
		}
		if object != nil {
			found = append(found, planfile.Anchor{Name: ref.String(), Text: string(object.GetUID())})
		}
	}
	return found, nil
}

// authorityOf returns each certificate on its own, since two kubeconfigs may have them in another order or format.
func authorityOf(config *rest.Config) (found []planfile.Anchor, _ error) {
	config = rest.CopyConfig(config)
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, err
	}
	for block, remainder := pem.Decode(config.CAData); block != nil; block, remainder = pem.Decode(remainder) {
		found = append(found, planfile.Anchor{Name: "the kubeconfig's certificate authority", Text: string(block.Bytes)})
	}
	return found, nil
}

// sealed returns a pin that only someone with access to the cluster can compare with a bundle.
func (a *app) sealed(ctx context.Context, pin planfile.Pin, release plan.Release) (planfile.Pin, error) {
	groups, err := a.readAnchors(ctx, release)
	if err != nil {
		return pin, err
	}
	for _, group := range groups {
		if len(group) > 0 {
			return pin.Seal(group), nil
		}
	}
	return pin, errors.New("the plan cannot be saved: its key comes from the UID of an object, and this account can read none\n" +
		"Let it get the namespace default, or create the release's namespace and let it get that")
}

// checkPin refuses a bundle that is not the one of a saved plan. The hint says what to do about that.
func (a *app) checkPin(ctx context.Context, release plan.Release, saved, loaded planfile.Pin, hint string) error {
	groups, err := a.readAnchors(ctx, release)
	if err != nil {
		return err
	}
	switch same, opened := saved.Matches(loaded, slices.Concat(groups...)); {
	case !opened:
		var names []string
		for _, seal := range saved.Seals {
			names = append(names, seal.Anchor)
		}
		return stale("the saved plan's key comes from "+oneOf(slices.Compact(names))+", which is gone, replaced or forbidden to this account",
			"Make a new plan, or let this account get that object")
	case !same:
		return stale("the sources do not give the objects that the saved plan was made from", hint)
	}
	return nil
}
