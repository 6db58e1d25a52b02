package planner

import (
	"strconv"
	"strings"
)

// When many steps each wait for the same many others, direct edges would grow with the product of the two
// numbers. So a long list that many steps wait for gets one barrier, and the later steps have a single edge to that.

// maxDirect is how long a list may be, and how many steps may wait for a longer one, before a barrier is used.
const maxDirect = 3

// prerequisite is a step to wait for, and why.
type prerequisite struct{ step, reason string }

// waitList is several steps that other steps wait for together.
type waitList struct {
	// title is the reason on an edge to the list's barrier.
	title         string
	prerequisites []prerequisite
	// shared is nil for a short list.
	shared *sharedList
}

// sharedList is common to the long lists that have the same title and steps.
type sharedList struct {
	steps []string
	// waiters counts the steps that wait for the list. The barrier is "" until there are more than maxDirect.
	waiters int
	barrier string
}

func (o *orderer) newWaitList(title string, prerequisites []prerequisite) waitList {
	list := waitList{title: title, prerequisites: prerequisites}
	if len(prerequisites) <= maxDirect {
		return list
	}
	var steps []string
	for _, p := range prerequisites {
		if o.Has(p.step) {
			steps = append(steps, p.step)
		}
	}
	if len(steps) > maxDirect {
		key := title + "\n" + strings.Join(steps, "\n")
		if o.sharedLists[key] == nil {
			o.sharedLists[key] = &sharedList{steps: steps}
		}
		list.shared = o.sharedLists[key]
	}
	return list
}

// sharedBarrier counts one more waiter for a list. It returns the list's barrier, or "" if the waiter is to have direct edges.
func (o *orderer) sharedBarrier(list waitList) string {
	shared := list.shared
	if shared == nil {
		return ""
	}
	shared.waiters++
	if shared.waiters > maxDirect && shared.barrier == "" {
		shared.barrier = o.barrier("shared-"+strconv.Itoa(len(o.tasks)), list.title, shared.steps)
	}
	return shared.barrier
}

// hardAll makes a step wait for each step of a list.
func (o *orderer) hardAll(step string, list waitList) {
	if barrier := o.sharedBarrier(list); barrier != "" {
		o.Hard(step, barrier, list.title)
		return
	}
	for _, p := range list.prerequisites {
		o.Hard(step, p.step, p.reason)
	}
}

// softAll is hardAll with soft edges: each is dropped on its own if it would close a cycle. If set, onDrop is told which.
func (o *orderer) softAll(step string, list waitList, onDrop func(prerequisite)) {
	addDirectEdges := func() {
		for _, p := range list.prerequisites {
			o.SoftOr(step, p.step, p.reason, func() {
				if onDrop != nil {
					onDrop(p)
				}
			})
		}
	}
	if barrier := o.sharedBarrier(list); barrier != "" {
		o.SoftElse(step, barrier, list.title, addDirectEdges)
		return
	}
	addDirectEdges()
}
