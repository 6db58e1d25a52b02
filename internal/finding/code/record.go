package code

import "dunnage.dev/dunnage/plan"

// DamagedRecord is the finding about a release's record that cannot be read in full.
const DamagedRecord plan.Code = "damaged-record"
