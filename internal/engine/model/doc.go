// Package model has the values that the stages of a run hand to each other. It does no I/O.
//
//	Value      Returned by                 Says
//	Request    the engine                  what the user asks for, with the record
//	Cluster    the engine                  which kinds the cluster serves
//	Desired    planner.Resolve             which objects the release should have
//	Observed   observe.Read                which of them exist, and in what form
//	Decisions  planner.Decide              what is to be done with each
//	Verdicts   preflight.DryRun            whether the API server would take those writes
//	Plan       planner.Order               the steps, their order and their permissions
//	Results    rollout.Walk                what was done with each object
//
// A value embeds those that it was made from, so a field of Decisions may be declared in any of these:
//
//	Decisions
//	  Desired       Request (with Policy and Capabilities), Cluster
//	  Observed
//	  Surroundings
//
// No stage changes a value that it is given. Where the planner has more to decide once more has been
// read, it returns new Decisions. The one thing that grows during a run is its redactor, Request.Secrets.
package model
