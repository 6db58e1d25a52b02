package code

import "dunnage.dev/dunnage/plan"

// HookChanged is the finding about an object of the release that was deleted or changed while the pre hooks ran.
const HookChanged plan.Code = "hook-changed"
