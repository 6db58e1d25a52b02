//go:build unix

package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/sandbox/image/imagetest"
	"dunnage.dev/dunnage/internal/test/fixture"
	fixtureoperator "dunnage.dev/dunnage/internal/test/fixture/operator"
)

// pull rehearses the tests' operator with a webhook and a custom resource, by turns simulated and from its image.
// The image has this program, which can run as that operator.
func (b *bench) pull(ctx context.Context) (err error) {
	files := &scratch{}
	defer files.end(&err)
	registry := imagetest.NewRegistry(files)
	config := imagetest.Config{Entrypoint: fixtureoperator.Command("/manager", 1), User: "65532"}
	registry.Push(fixture.Image(1), imagetest.New(files, config, imagetest.Self(files, "/manager")))

	p, f := &plane{dir: files.TempDir()}, fixture.New("bench.example.com", "default")
	objects := append(f.Operator(fixture.Options{Webhooks: true}), f.Widget("front", fixture.V1alpha1, 1))
	if err := p.write("bundle.yaml", string(fixture.YAML(objects...))); err != nil {
		return err
	}
	simulated := []string{b.dunnage, "rehearse", "bundle.yaml"}
	pulled := slices.Concat(simulated, []string{"--pull", "--image-from", registry.From()})
	_, printed, err := p.measure(ctx, pulled) // This fills the cache.
	if err != nil {
		return err
	}
	if !strings.Contains(printed, "Pulled "+fixture.Image(1)) {
		return fmt.Errorf("the rehearsal pulled no image:\n%s", printed)
	}
	var costs table
	for range b.rounds {
		for _, c := range []struct {
			name    string
			command []string
			listed  bool
		}{{"simulated", simulated, true}, {"--pull", pulled, false}} {
			took, printed, err := p.measure(ctx, c.command)
			if err != nil {
				return err
			}
			// The output names the image only if it was simulated, or was not in the cache.
			if strings.Contains(printed, fixture.Image(1)) != c.listed {
				return fmt.Errorf("the rehearsal was not %s:\n%s", c.name, printed)
			}
			costs.add(c.name, "rehearse", took)
		}
	}
	return costs.print(b.out)
}

// scratch lends package imagetest what a test would.
type scratch struct {
	cleanups []func()
	failure  error
}

func (s *scratch) Helper()          {}
func (s *scratch) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *scratch) Fatal(args ...any) {
	s.failure = fmt.Errorf("pack the image: %s", fmt.Sprint(args...))
	panic(s.failure)
}

func (s *scratch) TempDir() string {
	dir, err := os.MkdirTemp("", "dunnage-bench-")
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// end must be deferred. It cleans up, and turns a call of Fatal into an error.
func (s *scratch) end(err *error) {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	if s.failure != nil {
		_ = recover()
		*err = s.failure
	}
}
