package code

import "dunnage.dev/dunnage/plan"

// UnlikeCluster is a way in which a rehearsal's copy of a cluster differs from the cluster.
const UnlikeCluster plan.Code = "unlike-cluster"
