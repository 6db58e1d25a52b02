package code

import "dunnage.dev/dunnage/plan"

// Findings about the files of a source.
const (
	InvalidSyntax      plan.Code = "invalid-syntax"
	DuplicateKey       plan.Code = "duplicate-key"
	UnrenderedTemplate plan.Code = "unrendered-template"
	LimitExceeded      plan.Code = "limit-exceeded"
	UnsafePath         plan.Code = "unsafe-path"
	Unverified         plan.Code = "unverified"
	SourceForbidden    plan.Code = "source-forbidden"
)

// Findings about a chart, kustomization, OLM bundle or dunnage.yaml.
const (
	InvalidSource     plan.Code = "invalid-source"
	InvalidValues     plan.Code = "invalid-values"
	ValuesDropped     plan.Code = "values-dropped"
	RenderFailed      plan.Code = "render-failed"
	KubeVersion       plan.Code = "kube-version"
	InstallMode       plan.Code = "install-mode"
	MissingDependency plan.Code = "missing-dependency"
	FieldDropped      plan.Code = "field-dropped"
	FirstUpgrade      plan.Code = "first-upgrade"
	StaleIndex        plan.Code = "stale-index"
)

// PlainHTTP is the finding about a registry that would be reached without TLS.
const PlainHTTP plan.Code = "plain-http"
