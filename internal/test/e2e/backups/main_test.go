// Package backups_test tests backups, restores and migrations through the library's public API.
package backups_test

import (
	"context"
	"errors"
	"testing"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/migrate/kindtest"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

const (
	size       = "size: {type: integer}"
	sizeColour = size + ", colour: {type: string}"
)

var errDeclined = errors.New("declined")

func decline[T any](context.Context, T) error { return errDeclined }

type scene struct {
	*kindtest.Scene
	t      *testing.T
	client *dunnage.Client
}

// newScene returns a scene with the blue Things "a" and "b", stored in v1.
func newScene(t *testing.T) scene {
	s := scene{Scene: kindtest.New(t), t: t}
	var err error
	s.client, err = dunnage.New(sandboxtest.Config(t))
	s.Check(err)
	s.Define(kindtest.Version{Name: "v1", Spec: sizeColour})
	s.Apply(s.Thing("v1", "a", "size: 1, colour: blue"), s.Thing("v1", "b", "size: 1, colour: blue"))
	return s
}

func (s scene) backUp() *dunnage.Backup {
	s.t.Helper()
	info, err := s.client.CreateBackup(s.t.Context(), s.Namespace, dunnage.BackupOptions{CRDs: []string{s.CRDName}})
	s.Check(err)
	return s.open(info)
}

func (s scene) open(info plan.BackupInfo) *dunnage.Backup {
	s.t.Helper()
	b, err := s.client.OpenBackup(s.t.Context(), info.Location())
	s.Check(err)
	return b
}

// contents returns the objects of a backup by their names.
func (s scene) contents(b *dunnage.Backup) map[string]bundle.Object {
	s.t.Helper()
	objects := map[string]bundle.Object{}
	s.Check(b.Each(s.t.Context(), func(object bundle.Object) error {
		objects[object.GetName()] = object
		return nil
	}))
	return objects
}

func (s scene) wantBackups(count int) []plan.BackupInfo {
	s.t.Helper()
	infos, err := s.client.ListBackups(s.t.Context(), s.Namespace, dunnage.BackupFilter{})
	if err != nil || len(infos) != count {
		s.t.Fatalf("the backups are %+v, %v; want %d", infos, err, count)
	}
	return infos
}

func (s scene) wantEnd(outcome plan.Outcome, err error, wantOutcome plan.Outcome, wantErr error) {
	s.t.Helper()
	if outcome != wantOutcome || !errors.Is(err, wantErr) {
		s.t.Fatalf("it ended as %s, with %v; want %s, with %v", outcome, err, wantOutcome, wantErr)
	}
}
