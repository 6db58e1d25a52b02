package capped

import (
	"testing"
	"time"
)

func TestWhichChildIsEvicted(t *testing.T) {
	const mib = 1 << 20
	protected, large, small := &child{protected: true}, &child{}, &child{}
	for name, c := range map[string]struct {
		protected, large, small Usage
		want                    *child
	}{
		"all fit":      {Usage{Memory: 500 * mib}, Usage{Memory: 400 * mib}, Usage{Memory: 100 * mib}, nil},
		"memory":       {Usage{Memory: 510 * mib}, Usage{Memory: 500 * mib}, Usage{Memory: 30 * mib}, large},
		"disk":         {Usage{Disk: 1100 * mib}, Usage{Disk: 1000 * mib}, Usage{Disk: 990 * mib, Memory: 400 * mib}, large},
		"two are busy": {Usage{CPU: time.Minute}, Usage{CPU: time.Minute}, Usage{CPU: time.Second}, nil},
		"all are busy": {Usage{CPU: time.Minute}, Usage{CPU: 20 * time.Second}, Usage{CPU: 11 * time.Second}, large},
	} {
		if got := chooseEviction(map[*child]Usage{protected: c.protected, large: c.large, small: c.small}); got != c.want {
			t.Errorf("%s: the wrong child is ended, or none", name)
		}
	}
}
