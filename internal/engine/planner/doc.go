// Package planner decides what a run does, and in what order. It has no client, clock or file.
//
// Each exported function returns a new value, and changes none that it is given. The engine calls them in this
// order, and between them reads from the cluster what the decisions so far call for:
//
//	Resolve          which objects the release should have
//	Decide           what to do with each of those
//	Surround         whether their namespaces exist
//	BeginRemoval     what the release has now, if anything is taken away
//	DecideRemoval    what to do with each object that leaves, and with the custom resources at stake
//	AcceptVerdicts   what follows from the dry runs; AcceptScans and AcceptUnmanaged likewise
//	DecideImpact     what goes with the objects that are destroyed
//	Order            the plan
package planner
