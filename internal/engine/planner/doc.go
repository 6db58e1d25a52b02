// Package planner decides what a run does, and in what order. It has no client, clock or file.
//
// Each exported function returns a new value, and changes none that it is given. The engine calls them in this
// order, and between them reads from the cluster what the decisions so far call for:
//
//	Resolve             which objects the release should have
//	Decide              what to do with each of those
//	AcceptSurroundings  whether their namespaces exist
//	BeginRemoval        what the release has now, if anything is taken away
//	DecideRemoval       what to do with each object that leaves, and with the custom resources at stake
//	AcceptVerdicts      what follows from the dry runs; AcceptScans and AcceptUnmanaged likewise
//	DecideImpact        what goes with the objects that are destroyed
//	Order               the plan
//
// A file's name begins with its stage where it has one: resolve, decide, removal or order.
// The rules of order are in order_rules.go, and render.go orders a bundle with no cluster. Migrating and narrowing a CRD
// take something away, so they are among the phases in order_removal_phases.go. These words are the planner's own:
//
//	item       an object of the bundle or of the record, with what is known and decided about it
//	leaving    in the record, and not in the bundle
//	unmanaged  in the cluster, and no item of the release
//	claim      a release's annotation on a CRD, which says that the release needs it
//	widen      make a CRD accept more objects; to narrow it is the opposite
//	barrier    a step with no work, which joins others; plans call its action "gate"
package planner
