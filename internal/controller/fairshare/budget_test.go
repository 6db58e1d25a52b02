package fairshare_test

import (
	"context"
	"testing"

	"dunnage.dev/dunnage/internal/controller/fairshare"
)

func TestATenantHasHalfOfABudgetAndSmallWorkNeverWaits(t *testing.T) {
	budget := fairshare.NewBudget(100, 5)
	first, second, other, third := budget.For("a"), budget.For("a"), budget.For("b"), budget.For("c")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for i, holds := range []bool{
		first.TryGrow(30), !second.TryGrow(30), first.TryGrow(50), other.TryGrow(999),
		!third.TryGrow(6), third.TryGrow(5), third.Grow(ended, 6) != nil,
	} {
		if !holds {
			t.Errorf("check %d fails", i)
		}
	}
	first.Close()
	if first.TryGrow(10) || second.Grow(t.Context(), 50) != nil {
		t.Error("a reservation that is closed still takes from the budget")
	}
}
