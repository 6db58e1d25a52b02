package load

import (
	"context"
	"time"

	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/olm"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// operatorRenderer is the renderer of an OLM bundle.
type operatorRenderer struct {
	operator *olm.Bundle
	settings olm.Settings
}

func (l *loader) readOperator(ctx context.Context, at folder.Path, e entry) (renderer, error) {
	operator, findings, err := olm.Load(ctx, at)
	l.report(findings...)
	if err != nil || operator == nil {
		return nil, err
	}
	settings := olm.Settings{Target: &l.target, Watch: e.WatchNamespaces, OwnNamespace: e.ownNamespace, Publishing: l.opts.Publishing}
	if len(l.opts.WatchNamespaces) > 0 {
		settings.Watch = l.opts.WatchNamespaces
	}
	return &operatorRenderer{operator, settings}, nil
}

func (*operatorRenderer) needsTarget() bool { return true }

func (r *operatorRenderer) memoKey() provenance.Key {
	return provenance.OLMBundle.Key(r.operator.Package)
}

func (r *operatorRenderer) prepare(_ context.Context, lastMemo []byte) (plan.Findings, error) {
	r.settings.Memo, r.settings.Now = lastMemo, time.Now()
	return nil, nil
}

func (r *operatorRenderer) render(ctx context.Context, otherAPIs target.APIs) (output, plan.Findings, error) {
	rendered, findings, err := r.operator.Render(ctx, r.settings, otherAPIs)
	if err != nil {
		return output{}, findings, err
	}
	return output{Bundle: *rendered}, findings, nil
}
