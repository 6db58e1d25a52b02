//go:build unix && !nosandbox

package main

import (
	"bytes"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"dunnage.dev/dunnage/internal/cli/clitest"
	"dunnage.dev/dunnage/internal/sandbox"
)

// TestMain lets the test binary stand in for dunnage.
func TestMain(m *testing.M) {
	sandbox.Child()
	if len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-") {
		clitest.Program()
	}
	os.Exit(m.Run())
}

func TestOnlyAToolThatDoesTheJobIsMeasured(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	b, w := &bench{dunnage: self}, operator()
	idle := tool{apply: func(tool, *plane, workload, string) ([][]string, error) { return [][]string{{self, "list"}}, nil }}
	var costs table
	err = b.inSandbox(t.Context(), time.Millisecond, func(p *plane) error {
		for _, s := range lifecycle() {
			if s.name == "install" || s.name == "change" {
				if err := p.take(t.Context(), idle, w, []step{s}, &costs, "idle"); err == nil || !strings.Contains(err.Error(), "should have") {
					t.Errorf("a tool that skips the %s gives %v", s.name, err)
				}
			}
			if err := p.take(t.Context(), b.ours(), w, []step{s}, &costs, "dunnage"); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	install, noOp := costs.costs[[2]string{"dunnage", "install"}][0], costs.costs[[2]string{"dunnage", "no-op"}][0]
	if len(costs.cases) != 1 || noOp.requests == 0 || install.requests < noOp.requests+w.objects() || install.cpu == 0 || install.peak < 1e6 {
		t.Errorf("the costs are %+v", costs)
	}
}

func TestTheRelayDelaysAndLosesNothing(t *testing.T) {
	const roundTrip = 50 * time.Millisecond
	listen := func() net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = listener.Close() })
		return listener
	}
	echo, front := listen(), listen()
	go relay(front, echo.Addr().String(), roundTrip)
	go func() {
		if conn, err := echo.Accept(); err == nil {
			_, _ = io.Copy(conn, conn)
			_ = conn.Close()
		}
	}()
	conn, err := net.Dial("tcp", front.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	sent, start := bytes.Repeat([]byte("0123456"), 50000), time.Now()
	go func() { _, _ = conn.Write(sent) }()
	got := make([]byte, len(sent))
	if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, sent) || time.Since(start) < roundTrip {
		t.Errorf("after %s: %v; the bytes are the same: %t", time.Since(start), err, bytes.Equal(got, sent))
	}
}

func TestTheTableGivesMediansBesideTheFirstCase(t *testing.T) {
	var costs table
	for i, seconds := range []time.Duration{9, 2, 1} {
		costs.add("a", "install", cost{seconds * time.Second, time.Second, 100e6, 10 + i})
	}
	costs.add("b", "install", cost{5 * time.Second, 3 * time.Second, 200e6, 20})
	var out strings.Builder
	want := "install a 2.00 1.00 100 11 install b 5.00 3.00 200 20 2.5 3.0 +3.00"
	if err := costs.print(&out); err != nil || !strings.HasSuffix(strings.Join(strings.Fields(out.String()), " "), want) {
		t.Errorf("got %v and\n%s", err, &out)
	}
}

func TestBadArgumentsAreRefusedBeforeAnyWork(t *testing.T) {
	for args, want := range map[string]string{
		"sprint": `no benchmark "sprint"`, "-rounds 0": "-rounds must", "-shrink 21": "-shrink from",
		"-workloads tall": `no workload "tall"`, "-tools dunnage,kapp": `no tool "kapp"`,
		"-chart .": "as OLD,NEW", "-chart .,absent": "no such file",
	} {
		if err := run(t.Context(), append([]string{"-dunnage", os.Args[0]}, strings.Fields(args)...), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
