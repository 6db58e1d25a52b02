package code

import "dunnage.dev/dunnage/plan"

// PlainHTTP is the finding about a registry that would be reached without TLS.
const PlainHTTP plan.Code = "plain-http"
