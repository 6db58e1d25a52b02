package console

import (
	"strconv"

	"dunnage.dev/dunnage/internal/console/view"
)

// pager is the input of the template of that name.
type pager struct {
	view.Paging
	First, Last    int
	Previous, Next string
}

// Pager returns the pager for a page that has the given number of rows.
func (p page) Pager(paging view.Paging, rows int) pager {
	first := (paging.Page - 1) * paging.Size
	return pager{
		Paging: paging, First: first + 1, Last: first + rows,
		Previous: p.With("page", paging.Page-1), Next: p.With("page", paging.Page+1),
	}
}

// At makes the pager's links lead to the element with an ID, for a list that is not at the top of its page.
func (p pager) At(id string) pager {
	p.Previous, p.Next = p.Previous+"#"+id, p.Next+"#"+id
	return p
}

// paged is the part of a list that the page's URL asks for.
type paged[T any] struct {
	Rows  []T
	Pager pager
}

func pageOf[T any](p page, all []T) paged[T] {
	number, _ := strconv.Atoi(p.Param("page")) // The route has checked it.
	rows, paging := view.PageOf(all, max(1, number), view.PageSize)
	return paged[T]{rows, p.Pager(paging, len(rows))}
}
