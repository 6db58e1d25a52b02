package model

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// Handover is a unique value, such as a node port, that passes from one of the release's objects to another.
type Handover struct {
	Value topology.UniqueValue
	// Holder has the value now, and is deleted or changed. Successor is written with it.
	Holder, Successor *Item
}

// Handovers returns the values that change hands in the run, in the order of their successors.
// A value that the bundle gives to several objects, as it may a host, is evidently not unique in this cluster.
func (d *Decisions) Handovers() (handovers []Handover) {
	holders := map[topology.UniqueValue][]*Item{}
	for _, item := range d.Items {
		if item.mayGiveUpValues() {
			for _, value := range topology.UniqueValues(item.Live) {
				holders[value] = append(holders[value], item)
			}
		}
	}
	if len(holders) == 0 {
		return nil
	}
	wanted := map[topology.UniqueValue]int{}
	for _, item := range d.Items {
		for _, value := range item.desiredValues() {
			wanted[value]++
		}
	}
	for _, item := range d.Items {
		if !item.SendsDesired() || item.IsHook() {
			continue
		}
		for _, value := range item.desiredValues() {
			if wanted[value] > 1 || slices.Contains(topology.UniqueValues(item.Live), value) {
				continue
			}
			for _, holder := range holders[value] {
				handovers = append(handovers, Handover{Value: value, Holder: holder, Successor: item})
			}
		}
	}
	return handovers
}

func (i *Item) mayGiveUpValues() bool {
	changes := i.SendsDesired() || i.Action == plan.Delete
	return changes && !i.IsHook()
}

func (i *Item) desiredValues() []topology.UniqueValue {
	if i.Desired == nil {
		return nil
	}
	return topology.UniqueValues(i.Desired.Unstructured)
}

// ValuesInUse returns the unique values that the release's objects are known to have, or ask for.
func (d *Decisions) ValuesInUse() sets.Set[topology.UniqueValue] {
	values := sets.New[topology.UniqueValue]()
	for _, item := range d.Items {
		values.Insert(item.desiredValues()...)
		values.Insert(topology.UniqueValues(item.Live)...)
	}
	return values
}
