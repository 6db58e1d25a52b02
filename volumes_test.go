package dunnage_test

import (
	"testing"

	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/plan"
)

func (s *scene) claim(name string) object {
	return s.one(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, namespace: $NS}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name)
}

func TestAVolumeThatIsADeleteHookStays(t *testing.T) {
	s := newScene(t)
	claim := hook(s.claim("dump"), "pre-install,pre-delete", "0", "hook-succeeded")
	s.apply(claim, s.settings("a", "1"))
	s.delete(false).is(plan.Done).finds(plan.Warning, code.VolumeData)
	s.exists(claim)
}

func TestGoingBackKeepsANewClaimOnAnOldVolume(t *testing.T) {
	s := newScene(t)
	volume := s.one(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
  persistentVolumeReclaimPolicy: Delete, csi: {driver: example.com, volumeHandle: old}}}`)
	claim := with(s.claim("data"), "spec/volumeName", s.Namespace)
	s.try(volume, claim, s.job("bad", crashes)).is(plan.WentBack).finds(plan.Warning, code.VolumeData)
	s.exists(volume, claim)
}

func TestAStatefulSetTakesItsClaimsOnlyOnRequest(t *testing.T) {
	s := newScene(t)
	set := func(size string) object {
		o := with(with(s.deployment("db", anyImage), "kind", "StatefulSet"), "spec/persistentVolumeClaimRetentionPolicy/whenDeleted", "Delete")
		template := with(with(s.claim("data"), "metadata/namespace", nil), "spec/resources/requests/storage", size)
		return with(o, "spec/volumeClaimTemplates", []any{template.Object})
	}
	claim := s.claim("data-db-0")
	s.apply(set("1Gi"))
	uid := s.kube.Await(claim, "{.metadata.ownerReferences[0].kind}", "StatefulSet").GetUID()

	s.allow(code.ImmutableField, "db")
	s.apply(set("2Gi")).step(plan.Recreate, "StatefulSet")
	s.has(claim, "{.metadata.uid}{.metadata.deletionTimestamp}", string(uid))
	relabelled := with(with(set("2Gi"), "spec/selector/matchLabels/app", "other"), "spec/template/metadata/labels/app", "other")
	s.try(relabelled).is(plan.Refused).finds(plan.Error, code.ImmutableField, "--allow volume-data")

	s.delete(false).is(plan.Refused).finds(plan.Error, code.VolumeData)
	s.allow(code.VolumeData, "db")
	s.delete(false).is(plan.Done)
}

func TestWhatAControllerWroteIntoAPrunedObjectIsBackedUp(t *testing.T) {
	s := newScene(t)
	s.apply(s.settings("a", "1"), s.settings("filled", "1"), s.settings("plain", "1"))
	s.edit("filled", `{"data":{"generated":"precious"}}`)
	if e := s.apply(s.settings("a", "1")); len(e.Backups) != 1 || e.step(plan.Backup, "").Count != 1 {
		t.Fatalf("want a backup of one object: %s", e)
	}
}
