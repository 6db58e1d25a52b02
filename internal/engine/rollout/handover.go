package rollout

import (
	"context"
	"maps"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/topology"
)

// maxSpareTries bounds the search for a free node port. A try is one refused write.
const maxSpareTries = 400

// awaitsValue reports whether a write may have been refused for a unique value that its holder has just given up.
// The server frees a node port just after the Service has gone, and an ingress controller's webhook judges from a cache.
func (st *step) awaitsValue(err error) bool {
	job, applies := st.Job.(model.Apply)
	return applies && job.TakesValue && kube.Inadmissible(err)
}

// moveNodePorts updates a Service with spare node ports. The server cannot be asked to choose
// them, since it never moves a port that has one. So this tries those above and below in turn, as the range is not known either.
func (st *step) moveNodePorts(ctx context.Context, job model.MoveNodePorts) (err error) {
	item, tried := st.objectOf(job.Item), job.Reserved.Clone()
	direction := int32(1)
	for range maxSpareTries {
		spares := map[int]int32{}
		for _, i := range slices.Sorted(maps.Keys(job.Ports)) {
			spare := job.Ports[i]
			for tried.Has(topology.NodePortValue(spare)) {
				spare += direction
			}
			tried.Insert(topology.NodePortValue(spare))
			spares[i] = spare
		}
		err = st.applyOver(ctx, item, topology.WithNodePorts(item.Body, spares), item.Live, item.Meta.GetUID())
		if !slices.ContainsFunc(kube.FieldProblems(err), isAboutNodePort) {
			return err
		}
		direction = -direction
	}
	return err
}

func isAboutNodePort(problem kube.FieldProblem) bool {
	return strings.HasSuffix(problem.Field, ".nodePort")
}
