package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/served"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

const (
	// conversionPatience bounds the wait for one page of a kind that has a conversion webhook. The API server itself would wait
	// 30 s for a webhook whose packets are dropped.
	conversionPatience = 8 * time.Second
	// convertedPageSize is small enough for a slow webhook to convert a page in that time.
	convertedPageSize = 100
)

var (
	errNoServedVersion = errors.New("its CRD serves no version")
	// errConversionHangs has the API server's own words for a webhook that is down, so that kube.WebhookDown is true of it.
	errConversionHangs = fmt.Errorf("the conversion webhook for this kind did not answer within %s", conversionPatience)
)

// pass lists the metadata of each kind once, and shows every object to the checks.
func (e *examination) pass(ctx context.Context, started []check) error {
	var mu sync.Mutex
	return kube.ForEach(ctx, e.storedKinds(), func(kind catalog.Kind) error {
		count := 0
		err := e.listMetadata(ctx, kind, func(page []metav1.PartialObjectMetadata) error {
			mu.Lock()
			defer mu.Unlock()
			count += len(page)
			for _, c := range started {
				for i := 0; c.see != nil && i < len(page); i++ {
					c.see(kind, &page[i])
				}
			}
			return nil
		})
		err = served.IgnoreDeletedKind(ctx, e.cluster, kind.Resource(), err)
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			e.unlisted[kind.GroupKind] = err
		} else {
			e.counts[kind.GroupKind] = count
		}
		return nil
	})
}

// storedKinds returns the kinds of discovery and of the CRDs. Discovery lacks a CRD that serves no version, and lags behind a new one.
func (e *examination) storedKinds() []catalog.Kind {
	kinds := slices.DeleteFunc(e.kinds.Stored(), func(kind catalog.Kind) bool {
		isEvent := kind.Kind == "Event" && meta.BuiltIn(kind.Group)
		return isEvent || e.crds[kind.GroupKind] != nil
	})
	for _, crd := range e.sortedCRDs() {
		if meta.Established(crd) {
			kinds = append(kinds, catalog.OfCRD(crd))
		}
	}
	return kinds
}

// listMetadata pages through a kind. Unlike other lists, it does not try again while a conversion webhook is down: on the
// clusters that need a doctor it stays down.
func (e *examination) listMetadata(ctx context.Context, kind catalog.Kind, use func([]metav1.PartialObjectMetadata) error) error {
	if len(kind.Versions) == 0 {
		return errNoServedVersion
	}
	crd := e.crds[kind.GroupKind]
	converted := crd != nil && meta.ConversionWebhook(crd) != nil
	var webhookErr error
	request := func(options metav1.ListOptions) ([]metav1.PartialObjectMetadata, string, error) {
		pageCtx := ctx
		if converted {
			var cancel context.CancelFunc
			pageCtx, cancel = context.WithTimeoutCause(ctx, conversionPatience, errConversionHangs)
			defer cancel()
			options.Limit = convertedPageSize
		}
		page, err := e.cluster.Metadata.Resource(kind.Resource()).List(pageCtx, options)
		switch {
		case err == nil:
			return page.Items, page.Continue, nil
		case kube.WebhookDown(err):
			webhookErr, err = err, nil
		case errors.Is(context.Cause(pageCtx), errConversionHangs):
			webhookErr, err = errConversionHangs, nil
		}
		return nil, "", err
	}
	if err := kube.Pages(ctx, kube.Selection{}, request, use); err != nil {
		return err
	}
	return webhookErr
}

// unlistedFindings says what the checks have not seen. The kinds that the user may not list make one finding.
func (e *examination) unlistedFindings() (findings []Finding) {
	if e.crdsErr != nil {
		findings = append(findings, unchecked(bundle.Ref{}, "the CRDs", e.crdsErr))
	}
	for _, group := range slices.Sorted(maps.Keys(e.kinds.Down)) {
		findings = append(findings, unchecked(bundle.Ref{}, "the objects of the API group "+group, e.kinds.Down[group]))
	}
	var forbidden []string
	byName := func(a, b schema.GroupKind) int { return strings.Compare(a.String(), b.String()) }
	for _, kind := range slices.SortedFunc(maps.Keys(e.unlisted), byName) {
		if kube.ForbiddenByRBAC(e.unlisted[kind]) {
			forbidden = append(forbidden, kind.String())
		} else {
			findings = append(findings, unchecked(bundle.Ref{}, "the objects of the kind "+kind.String(), e.unlisted[kind]))
		}
	}
	if len(forbidden) > 0 {
		findings = append(findings, Finding{Finding: plan.Finding{
			Severity: plan.Unchecked, Code: code.Forbidden, Details: tally.Lines(forbidden), Hint: forbiddenHint,
			Summary: "could not check " + tally.Of(len(forbidden), "kind") + " that you may not list in all namespaces",
		}})
	}
	return findings
}
