//go:build unix

package main

import (
	"context"
	"fmt"
)

func (b *bench) size(ctx context.Context) error {
	var costs table
	for _, times := range []int{1, 10} {
		w := wide("", times*(20/b.shrink))
		if err := b.alone(ctx, 0, b.ours(), w, lifecycle(), &costs, fmt.Sprintf("%d objects, %d CRDs", w.objects()-w.crds, w.crds)); err != nil {
			return err
		}
	}
	return costs.print(b.out)
}
