package node

import "context"

// seat is a lock on a workload's fixed ports: those that its program cannot
// be told to move. The newest Pod takes the seat, so that a rolling update can finish.
// The others pause their programs, and their calls reach the one that runs.
type seat struct {
	taken chan struct{}
	// wanted carries a channel that the holder closes once it has left.
	wanted chan chan struct{}
}

func (h *Host) seat(key string) *seat {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.seats == nil {
		h.seats = map[string]*seat{}
	}
	if h.seats[key] == nil {
		h.seats[key] = &seat{taken: make(chan struct{}, 1), wanted: make(chan chan struct{})}
	}
	return h.seats[key]
}

// take waits for the seat, and reports whether it got it before the context ended.
func (s *seat) take(ctx context.Context, displace bool) bool {
	wanted, left := s.wanted, make(chan struct{})
	if !displace {
		wanted = nil
	}
	select {
	case s.taken <- struct{}{}:
	case wanted <- left:
		<-left
	case <-ctx.Done():
		return false
	}
	return true
}

// hold returns a context that also ends when another Pod wants the seat. vacate then passes the seat to that Pod, or
// else to anyone, and reports whether it was wanted.
func (s *seat) hold(ctx context.Context) (seated context.Context, vacate func() bool) {
	seated, end := context.WithCancel(ctx)
	successor := make(chan chan struct{}, 1)
	go func() {
		defer close(successor)
		select {
		case left := <-s.wanted:
			successor <- left
			end()
		case <-seated.Done():
		}
	}()
	return seated, func() bool {
		end()
		left, wanted := <-successor
		if wanted {
			close(left)
		} else {
			<-s.taken
		}
		return wanted
	}
}
