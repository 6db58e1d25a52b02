package headroom

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func setting() uint64 {
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func awaitUsual(t *testing.T) {
	t.Helper()
	runtime.GC()
	for deadline := time.Now().Add(time.Minute); setting() == percent; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the setting outlasts the first collection")
		}
	}
}

func TestOnlyTheFirstCollectionIsPutOffAndNotAgainstGOGC(t *testing.T) {
	awaitUsual(t)
	usual := setting()
	t.Setenv("GOGC", "50")
	if putOff(); setting() != usual {
		t.Errorf("with GOGC set, the setting went from %d to %d", usual, setting())
	}
	t.Setenv("GOGC", "")
	if putOff(); setting() != percent {
		t.Errorf("the setting is %d", setting())
	}
	if awaitUsual(t); setting() != usual {
		t.Errorf("the setting went from %d to %d", usual, setting())
	}
}
