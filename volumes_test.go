package dunnage_test

import (
	"encoding/base64"
	"net/http"
	"testing"

	"dunnage.dev/dunnage/internal/finding/code"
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
	s.try(relabelled).is(plan.Refused).finds(plan.Error, code.VolumeData, "--allow volume-data")

	s.delete(false).is(plan.Refused).finds(plan.Error, code.VolumeData)
	s.allow(code.VolumeData, "db")
	s.delete(false).is(plan.Done)
}

func TestWhatAControllerWroteIntoAPrunedObjectIsBackedUp(t *testing.T) {
	s := newScene(t)
	rest := objects{s.settings("a", "1"), s.settings("b", "1")}
	s.apply(rest, s.settings("filled", "1"), s.settings("plain", "1"))
	s.edit("filled", `{"data":{"generated":"precious"}}`)
	if e := s.apply(rest); len(e.Backups) != 1 || e.step(plan.Backup, "").Count != 1 {
		t.Fatalf("want a backup of one object: %s", e)
	}
}

// mounting returns a workload with a volume for each claim or Secret.
func mounting(workload object, sources ...object) object {
	var volumes []any
	for _, source := range sources {
		volume := map[string]any{"name": source.GetName(), "secret": map[string]any{"secretName": source.GetName()}}
		if source.GetKind() == "PersistentVolumeClaim" {
			volume = map[string]any{"name": source.GetName(), "persistentVolumeClaim": map[string]any{"claimName": source.GetName()}}
		}
		volumes = append(volumes, volume)
	}
	return with(workload, "spec/template/spec/volumes", volumes)
}

func (s *scene) statefulSet(replicas int, whenScaled string) object {
	set := with(with(s.deployment("db", anyImage), "kind", "StatefulSet"), "spec/replicas", replicas)
	set = with(set, "spec/persistentVolumeClaimRetentionPolicy/whenScaled", whenScaled)
	return with(set, "spec/volumeClaimTemplates", []any{with(s.claim("data"), "metadata/namespace", nil).Object})
}

func TestAScaleDownTakesClaimsOnlyOnRequest(t *testing.T) {
	s := newScene(t)
	s.apply(s.statefulSet(4, "Retain"))
	s.apply(s.statefulSet(3, "Retain"))
	s.try(s.statefulSet(2, "Delete")).is(plan.Refused).finds(plan.Error, code.VolumeData, "1 volume", "/data-db-2")

	s.options.KeepVolumes = true
	s.apply(s.statefulSet(2, "Delete"))
	s.allow(code.VolumeData, "StatefulSet/db")
	s.apply(s.statefulSet(1, "Delete"))
	s.kube.AwaitGone(s.claim("data-db-1"))
	for _, name := range []string{"data-db-0", "data-db-2", "data-db-3"} {
		s.has(s.claim(name), "{.metadata.deletionTimestamp}{.metadata.ownerReferences[*].kind}", "")
	}
}

func TestARollbackKeepsTheClaimsOfAScaleUp(t *testing.T) {
	s := newScene(t)
	s.apply(s.statefulSet(1, "Delete"))
	failsLater := hook(s.job("bad", crashes), "post-upgrade", "0", "")
	s.try(s.statefulSet(2, "Delete"), failsLater).is(plan.WentBack).finds(plan.Warning, code.DependentsKept, "/data-db-1")
	s.has(s.statefulSet(1, ""), "{.spec.replicas}", "1")
	s.has(s.claim("data-db-1"), "{.metadata.deletionTimestamp}{.metadata.ownerReferences[*].kind}", "")
}

func TestAFailedInstallLeavesOnlyAVolumeThatWasUsedWithItsSecrets(t *testing.T) {
	s := newScene(t)
	used, filled, unused := s.claim("used"), s.claim("filled"), s.claim("unused")
	key, token := s.secretWith("key", "unlocks-the-data"), s.secretWith("token", "unrelated")
	db := mounting(s.deployment("db", anyImage), used, key)
	s.try(used, unused, key, token, db, hook(s.job("bad", crashes), "post-install", "0", "")).
		is(plan.WentBack).finds(plan.Warning, code.VolumeData, "/used").finds(plan.Warning, code.ObjectKept, "/key").saves("unrelated")
	s.exists(used, key)
	s.gone(unused, token, db)

	// A hook that has been cleared away may have written to a claim too.
	fill := hook(mounting(s.job("fill", anyImage), filled), "post-install", "0", "hook-succeeded")
	s.try(filled, fill, hook(s.job("bad", crashes), "post-install", "1", "")).is(plan.WentBack)
	s.exists(filled)

	s.apply(used, key, db)
}

func TestARollbackKeepsTheVolumeThatAnOperatorMade(t *testing.T) {
	s := newScene(t)
	s.apply(s.things(coloured))
	database, claim := s.thing("db", "size: 1"), s.claim("data")
	var collected func()
	s.onGoingBack(func() {
		s.made(claim, database)
		s.kube.Apply(s.thing("db", "colour: written-meanwhile"))
		collected = s.collected(database)
	})
	s.try(s.things(coloured), database, hook(s.job("bad", crashes), "post-upgrade", "0", "")).is(plan.WentBack).saves("written-meanwhile")
	collected()
	s.gone(database)
	s.exists(claim)
}

func TestADeleteKeepsTheSecretsOfARetainedClaim(t *testing.T) {
	s := newScene(t)
	password, token := s.secretWith("password", "opens-the-database"), s.secretWith("token", "unrelated")
	s.apply(mounting(s.statefulSet(1, "Retain"), password), password, token)
	s.delete(false).is(plan.Done).finds(plan.Warning, code.ObjectKept, "/password", "data-db-0")
	s.exists(password, s.claim("data-db-0"))
	s.gone(token)

	// The Secret that stayed is in no revision of the next install.
	s.apply(s.secretWith("password", "another")).saves("opens-the-database")
}

func TestADeleteThatIsRunAgainKeepsTheSecretsOfARetainedClaim(t *testing.T) {
	s := newScene(t)
	password := s.secretWith("password", "opens-the-database")
	set := mounting(s.statefulSet(1, "Retain"), password)
	s.apply(set, password)
	s.beforeRequest(http.MethodDelete, "/statefulsets/db", func() {
		s.kube.Delete(set) // The request gets through, and its answer does not.
		s.interrupt()
	})
	s.delete(false)
	s.kube.AwaitGone(set)
	s.delete(false).is(plan.Done).finds(plan.Warning, code.ObjectKept, "/password", "data-db-0")
	s.exists(password)
}

func TestTheSecretsOfAClaimThatAnEarlierRunLeftStayAsLongAsItDoes(t *testing.T) {
	s := newScene(t)
	password, key, claim := s.secretWith("password", "opens-the-database"), s.secretWith("key", "decrypts"), s.claim("data-db-0")
	rest := objects{s.settings("a", "1"), s.settings("b", "1")}
	s.apply(mounting(s.statefulSet(1, "Retain"), password, key), password, key, rest)
	s.apply(password, key, rest)
	s.apply(key, rest).finds(plan.Warning, code.ObjectKept, "/password", "data-db-0")

	s.kube.Delete(claim)
	s.kube.AwaitGone(claim)
	s.delete(false).is(plan.Done)
	s.exists(password)
	s.gone(key)
}

func TestARollbackKeepsTheKeysThatALeftClaimNeeds(t *testing.T) {
	s := newScene(t)
	secret := s.secretWith("shared", "first")
	s.apply(secret)
	set, failsLater := mounting(s.statefulSet(1, "Retain"), secret), hook(s.job("bad", crashes), "post-upgrade", "0", "")
	s.try(with(s.secretWith("shared", "first"), "stringData/db", "pw"), set, failsLater).
		is(plan.WentBack).finds(plan.Warning, code.ObjectKept, "/shared", "data-db-0")
	s.steady(secret)
	s.apply(s.secretWith("shared", "second"))
	s.has(secret, "{.data.db}", base64.StdEncoding.EncodeToString([]byte("pw")))

	s.kube.Delete(s.claim("data-db-0"))
	s.kube.AwaitGone(s.claim("data-db-0"))
	s.apply(s.secretWith("shared", "third"))
	s.has(secret, "{.data.db}", "")
}

func TestAClaimThatLosesItsWorkloadKeepsItsSecrets(t *testing.T) {
	s := newScene(t)
	key, claim, rest := s.secretWith("key", "decrypts"), s.claim("data"), objects{s.settings("a", "1"), s.settings("b", "1")}
	s.apply(mounting(s.deployment("db", anyImage), claim, key), claim, key, rest)
	s.apply(claim, rest).finds(plan.Warning, code.ObjectKept, "/key")
	s.exists(key)
}
