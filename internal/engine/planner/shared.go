package planner

import (
	"strconv"
	"strings"
)

// unshared is how many steps may each have an edge to how many others before a gate comes between them.
const unshared = 3

// prerequisite is a step to wait for, and why.
type prerequisite struct{ step, reason string }

// waitList is several steps that others wait for together. The title stands for them all.
type waitList struct {
	title string
	all   []prerequisite
	// sharing is nil for a short list.
	*sharing
}

// sharing is common to the lists that have the same steps.
type sharing struct {
	steps []string
	users int
	gate  string
}

func (o *orderer) list(title string, all []prerequisite) waitList {
	l := waitList{title: title, all: all}
	var steps []string
	for _, p := range all {
		if len(all) > unshared && o.Has(p.step) {
			steps = append(steps, p.step)
		}
	}
	if len(steps) > unshared {
		key := title + "\n" + strings.Join(steps, "\n")
		if o.shared[key] == nil {
			o.shared[key] = &sharing{steps: steps}
		}
		l.sharing = o.shared[key]
	}
	return l
}

// sharedGate returns a gate that follows a long list, once many have asked for it, and otherwise "".
func (o *orderer) sharedGate(l waitList) string {
	if l.sharing == nil {
		return ""
	}
	if l.users++; l.users > unshared && l.gate == "" {
		l.gate = o.gate("shared-"+strconv.Itoa(len(o.tasks)), l.title, l.steps)
	}
	return l.gate
}

// hardAll makes a step wait for each of a list.
func (o *orderer) hardAll(step string, l waitList) {
	if gate := o.sharedGate(l); gate != "" {
		o.Hard(step, gate, l.title)
		return
	}
	for _, p := range l.all {
		o.Hard(step, p.step, p.reason)
	}
}

// softAll is hardAll with edges that each give way on their own. If set, gaveWay is told which.
func (o *orderer) softAll(step string, l waitList, gaveWay func(prerequisite)) {
	each := func() {
		for _, p := range l.all {
			o.SoftOr(step, p.step, p.reason, func() {
				if gaveWay != nil {
					gaveWay(p)
				}
			})
		}
	}
	if gate := o.sharedGate(l); gate != "" {
		o.SoftElse(step, gate, l.title, each)
	} else {
		each()
	}
}
