package crds_test

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func TestAClaimThatAnotherReleaseGivesUpIsNoDrift(t *testing.T) {
	s := e2e.NewScene(t)
	other := s.Sibling("other")
	other.Apply(s.Things(e2e.Sized))
	s.Apply(s.Things(e2e.Coloured))
	wholeReads := func() int32 {
		var reads atomic.Int32
		s.OnRequest(func(r *http.Request) error {
			isWhole := !strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata")
			if isWhole && strings.Contains(r.URL.Path, "/customresourcedefinitions") {
				reads.Add(1)
			}
			return nil
		})
		s.Steady(s.Things(e2e.Coloured))
		return reads.Load()
	}
	before := wholeReads()
	other.Delete(true).Is(plan.Done)
	if after := wholeReads(); after != before {
		t.Errorf("an unchanged run reads whole CRDs %d times, and did %d times while the CRD was shared", after, before)
	}
}

func TestTheDryRunOfACRDHasTheClaimsThatItsWriteWill(t *testing.T) {
	s := e2e.NewScene(t)
	other := s.Sibling("other")
	other.Apply(s.Things(e2e.Sized))
	var withBoth atomic.Bool
	s.OnRequest(func(r *http.Request) error {
		if !r.URL.Query().Has("dryRun") || !strings.HasSuffix(r.URL.Path, "/things."+s.Group) {
			return nil
		}
		body, err := r.GetBody()
		if err != nil {
			return err
		}
		sent, err := io.ReadAll(body)
		claims := func(release plan.Release) bool { return bytes.Contains(sent, []byte(meta.ClaimKey(release))) }
		withBoth.Store(claims(s.Release) && claims(other.Release))
		return err
	})
	s.Plan(s.Things(e2e.Coloured))
	if !withBoth.Load() {
		t.Error("an admission policy would have seen the apply remove a claim")
	}
}

func TestTheRollbackOfAnAdoptionKeepsAClaimThatCameAfterTheLastStage(t *testing.T) {
	s := e2e.NewScene(t)
	other := s.Sibling("other")
	s.Kube.Apply(s.Things(e2e.Sized))
	s.Options.Adopt, s.Options.NoRollback = true, true
	failing := e2e.Hook(s.Job("bad", e2e.Crashes), "post-install", "0", "before-hook-creation")
	s.Try(s.Things(e2e.Coloured), failing).Is(plan.Stopped)
	s.During(plan.Restore, func() { other.Try(s.Things(e2e.Sized)) })
	s.Rollback(0).Is(plan.Done)
	if claims := meta.Claims(s.Live(s.Things(""))); !slices.Equal(claims, []plan.Release{other.Release}) {
		t.Errorf("the claims are %v", claims)
	}
}

func TestACRDThatWasExportedWhileItWasLockedBringsNoLock(t *testing.T) {
	s := e2e.NewScene(t)
	exported := e2e.Annotated(s.Things(e2e.Sized), meta.LockKey, s.Namespace+"/dunnage.lock.gone/someone")
	s.Apply(exported)
	if holder := s.Live(s.Things("")).GetAnnotations()[meta.LockKey]; holder != "" {
		t.Errorf("the CRD is locked by %s", holder)
	}
	s.Steady(exported)
}
