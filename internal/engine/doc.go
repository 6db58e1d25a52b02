// Package engine joins the stages of a run. Install, upgrade, rollback and delete are one
// operation: plan the change from the live objects to a bundle, and then carry out, or "walk", the plan's steps.
//
// An upgrade starts at Release.Run in run.go, and passes through these files:
//
//	prepare.go   reads the record, and takes the goal through the stages up to a plan
//	request.go   finds the bundles that the goal stands for
//	decide.go    alternates between reading the cluster (observe, preflight) and deciding (planner)
//	approve.go   stops at a refusal, and asks the user
//	locks.go     waits for other runs, and locks the release and its CRDs
//	intent.go    writes to the record all that the walk may create, before it creates anything
//	run.go       hands the plan to package rollout, which writes the objects
//	progress.go  says on the Lease what the walk waits for
//	conclude.go  writes to the record what the walk did
//	rollback.go  rolls back after a failure, by the same path
package engine
