package turns_test

import (
	"context"
	"testing"

	"dunnage.dev/dunnage/internal/controller/turns"
)

func TestATenantHasHalfOfABudgetAndSmallWorkNeverWaits(t *testing.T) {
	budget := turns.NewBudget(100, 5)
	first, second, other, third := budget.For("a"), budget.For("a"), budget.For("b"), budget.For("c")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for i, holds := range []bool{
		first.TryGrow(30), !second.TryGrow(30), first.TryGrow(50), other.TryGrow(999),
		!third.TryGrow(6), third.TryGrow(5), third.Await(ended, 6) != nil,
	} {
		if !holds {
			t.Errorf("check %d fails", i)
		}
	}
	first.Close()
	if first.TryGrow(10) || second.Await(t.Context(), 50) != nil {
		t.Error("a room that is closed still takes from the budget")
	}
}
