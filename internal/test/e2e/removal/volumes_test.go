package removal_test

import (
	"encoding/base64"
	"net/http"
	"testing"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func claim(s *e2e.Scene, name string) e2e.Object {
	return s.One(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, namespace: $NS}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name)
}

func TestAVolumeThatIsADeleteHookStays(t *testing.T) {
	s := e2e.NewScene(t)
	claim := e2e.Hook(claim(s, "dump"), "pre-install,pre-delete", "0", "hook-succeeded")
	s.Apply(claim, s.Settings("a", "1"))
	s.Delete(false).Is(plan.Done).Finds(plan.Warning, code.VolumeData)
	s.Exists(claim)
}

func TestGoingBackKeepsANewClaimOnAnOldVolume(t *testing.T) {
	s := e2e.NewScene(t)
	volume := s.One(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
  persistentVolumeReclaimPolicy: Delete, csi: {driver: example.com, volumeHandle: old}}}`)
	claim := e2e.With(claim(s, "data"), "spec/volumeName", s.Namespace)
	s.Try(volume, claim, s.Job("bad", e2e.Crashes)).Is(plan.WentBack).Finds(plan.Warning, code.VolumeData)
	s.Exists(volume, claim)
}

func TestAStatefulSetTakesItsClaimsOnlyOnRequest(t *testing.T) {
	s := e2e.NewScene(t)
	set := func(size string) e2e.Object {
		o := e2e.With(e2e.With(s.Deployment("db", e2e.AnyImage), "kind", "StatefulSet"), "spec/persistentVolumeClaimRetentionPolicy/whenDeleted", "Delete")
		template := e2e.With(e2e.With(claim(s, "data"), "metadata/namespace", nil), "spec/resources/requests/storage", size)
		return e2e.With(o, "spec/volumeClaimTemplates", []any{template.Object})
	}
	claim := claim(s, "data-db-0")
	s.Apply(set("1Gi"))
	uid := s.Kube.Await(claim, "{.metadata.ownerReferences[0].kind}", "StatefulSet").GetUID()

	s.Allow(code.ImmutableField, "db")
	s.Apply(set("2Gi")).Step(plan.Recreate, "StatefulSet")
	s.Has(claim, "{.metadata.uid}{.metadata.deletionTimestamp}", string(uid))
	relabelled := e2e.With(e2e.With(set("2Gi"), "spec/selector/matchLabels/app", "other"), "spec/template/metadata/labels/app", "other")
	s.Try(relabelled).Is(plan.Refused).Finds(plan.Error, code.VolumeData, "--allow volume-data")

	s.Delete(false).Is(plan.Refused).Finds(plan.Error, code.VolumeData)
	s.Allow(code.VolumeData, "db")
	s.Delete(false).Is(plan.Done)
}

func TestWhatAControllerWroteIntoAPrunedObjectIsBackedUp(t *testing.T) {
	s := e2e.NewScene(t)
	rest := e2e.Objects{s.Settings("a", "1"), s.Settings("b", "1")}
	s.Apply(rest, s.Settings("filled", "1"), s.Settings("plain", "1"))
	s.Edit("filled", `{"data":{"generated":"precious"}}`)
	if e := s.Apply(rest); len(e.Backups) != 1 || e.Step(plan.Backup, "").Count != 1 {
		t.Fatalf("want a backup of one object: %s", e)
	}
}

// mounting returns a workload with a volume for each claim or Secret.
func mounting(workload e2e.Object, sources ...e2e.Object) e2e.Object {
	var volumes []any
	for _, source := range sources {
		volume := map[string]any{"name": source.GetName(), "secret": map[string]any{"secretName": source.GetName()}}
		if source.GetKind() == "PersistentVolumeClaim" {
			volume = map[string]any{"name": source.GetName(), "persistentVolumeClaim": map[string]any{"claimName": source.GetName()}}
		}
		volumes = append(volumes, volume)
	}
	return e2e.With(workload, "spec/template/spec/volumes", volumes)
}

func statefulSet(s *e2e.Scene, replicas int, whenScaled string) e2e.Object {
	set := e2e.With(e2e.With(s.Deployment("db", e2e.AnyImage), "kind", "StatefulSet"), "spec/replicas", replicas)
	set = e2e.With(set, "spec/persistentVolumeClaimRetentionPolicy/whenScaled", whenScaled)
	return e2e.With(set, "spec/volumeClaimTemplates", []any{e2e.With(claim(s, "data"), "metadata/namespace", nil).Object})
}

func TestAScaleDownTakesClaimsOnlyOnRequest(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(statefulSet(s, 4, "Retain"))
	s.Apply(statefulSet(s, 3, "Retain"))
	s.Try(statefulSet(s, 2, "Delete")).Is(plan.Refused).Finds(plan.Error, code.VolumeData, "1 volume", "/data-db-2")

	s.Options.KeepVolumes = true
	s.Apply(statefulSet(s, 2, "Delete"))
	s.Allow(code.VolumeData, "StatefulSet/db")
	s.Apply(statefulSet(s, 1, "Delete"))
	s.Kube.AwaitGone(claim(s, "data-db-1"))
	for _, name := range []string{"data-db-0", "data-db-2", "data-db-3"} {
		s.Has(claim(s, name), "{.metadata.deletionTimestamp}{.metadata.ownerReferences[*].kind}", "")
	}
}

func TestARollbackKeepsTheClaimsOfAScaleUp(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(statefulSet(s, 1, "Delete"))
	failsLater := e2e.Hook(s.Job("bad", e2e.Crashes), "post-upgrade", "0", "")
	s.Try(statefulSet(s, 2, "Delete"), failsLater).Is(plan.WentBack).Finds(plan.Warning, code.DependentsKept, "/data-db-1")
	s.Has(statefulSet(s, 1, ""), "{.spec.replicas}", "1")
	s.Has(claim(s, "data-db-1"), "{.metadata.deletionTimestamp}{.metadata.ownerReferences[*].kind}", "")
}

func TestAFailedInstallLeavesOnlyAVolumeThatWasUsedWithItsSecrets(t *testing.T) {
	s := e2e.NewScene(t)
	used, filled, unused := claim(s, "used"), claim(s, "filled"), claim(s, "unused")
	key, token := s.SecretWith("key", "unlocks-the-data"), s.SecretWith("token", "unrelated")
	db := mounting(s.Deployment("db", e2e.AnyImage), used, key)
	s.Try(used, unused, key, token, db, e2e.Hook(s.Job("bad", e2e.Crashes), "post-install", "0", "")).
		Is(plan.WentBack).Finds(plan.Warning, code.VolumeData, "/used").Finds(plan.Warning, code.ObjectKept, "/key").Saves("unrelated")
	s.Exists(used, key)
	s.Gone(unused, token, db)

	// A hook that has been cleared away may have written to a claim too.
	fill := e2e.Hook(mounting(s.Job("fill", e2e.AnyImage), filled), "post-install", "0", "hook-succeeded")
	s.Try(filled, fill, e2e.Hook(s.Job("bad", e2e.Crashes), "post-install", "1", "")).Is(plan.WentBack)
	s.Exists(filled)

	s.Apply(used, key, db)
}

func TestARollbackKeepsTheVolumeThatAnOperatorMade(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Coloured))
	database, claim := s.Thing("db", "size: 1"), claim(s, "data")
	var collected func()
	s.OnRollback(func() {
		made(s, claim, database)
		s.Kube.Apply(s.Thing("db", "colour: written-meanwhile"))
		collected = watchCollection(s, database)
	})
	s.Try(s.Things(e2e.Coloured), database, e2e.Hook(s.Job("bad", e2e.Crashes), "post-upgrade", "0", "")).Is(plan.WentBack).Saves("written-meanwhile")
	collected()
	s.Gone(database)
	s.Exists(claim)
}

func TestADeleteKeepsTheSecretsOfARetainedClaim(t *testing.T) {
	s := e2e.NewScene(t)
	password, token := s.SecretWith("password", "opens-the-database"), s.SecretWith("token", "unrelated")
	s.Apply(mounting(statefulSet(s, 1, "Retain"), password), password, token)
	s.Delete(false).Is(plan.Done).Finds(plan.Warning, code.ObjectKept, "/password", "data-db-0")
	s.Exists(password, claim(s, "data-db-0"))
	s.Gone(token)

	// The Secret that stayed is in no revision of the next install.
	s.Apply(s.SecretWith("password", "another")).Saves("opens-the-database")
}

func TestADeleteThatIsRunAgainKeepsTheSecretsOfARetainedClaim(t *testing.T) {
	s := e2e.NewScene(t)
	password := s.SecretWith("password", "opens-the-database")
	set := mounting(statefulSet(s, 1, "Retain"), password)
	s.Apply(set, password)
	beforeRequest(s, http.MethodDelete, "/statefulsets/db", func() {
		s.Kube.Delete(set) // The request gets through, and its answer does not.
		s.Interrupt()
	})
	s.Delete(false)
	s.Kube.AwaitGone(set)
	s.Delete(false).Is(plan.Done).Finds(plan.Warning, code.ObjectKept, "/password", "data-db-0")
	s.Exists(password)
}

func TestTheSecretsOfAClaimThatAnEarlierRunLeftStayAsLongAsItDoes(t *testing.T) {
	s := e2e.NewScene(t)
	password, key, claim := s.SecretWith("password", "opens-the-database"), s.SecretWith("key", "decrypts"), claim(s, "data-db-0")
	rest := e2e.Objects{s.Settings("a", "1"), s.Settings("b", "1")}
	s.Apply(mounting(statefulSet(s, 1, "Retain"), password, key), password, key, rest)
	s.Apply(password, key, rest)
	s.Apply(key, rest).Finds(plan.Warning, code.ObjectKept, "/password", "data-db-0")

	s.Kube.Delete(claim)
	s.Kube.AwaitGone(claim)
	s.Delete(false).Is(plan.Done)
	s.Exists(password)
	s.Gone(key)
}

func TestARollbackKeepsTheKeysThatALeftClaimNeeds(t *testing.T) {
	s := e2e.NewScene(t)
	secret := s.SecretWith("shared", "first")
	s.Apply(secret)
	set, failsLater := mounting(statefulSet(s, 1, "Retain"), secret), e2e.Hook(s.Job("bad", e2e.Crashes), "post-upgrade", "0", "")
	s.Try(e2e.With(s.SecretWith("shared", "first"), "stringData/db", "pw"), set, failsLater).
		Is(plan.WentBack).Finds(plan.Warning, code.ObjectKept, "/shared", "data-db-0")
	s.Steady(secret)
	s.Apply(s.SecretWith("shared", "second"))
	s.Has(secret, "{.data.db}", base64.StdEncoding.EncodeToString([]byte("pw")))

	s.Kube.Delete(claim(s, "data-db-0"))
	s.Kube.AwaitGone(claim(s, "data-db-0"))
	s.Apply(s.SecretWith("shared", "third"))
	s.Has(secret, "{.data.db}", "")
}

func TestAClaimThatLosesItsWorkloadKeepsItsSecrets(t *testing.T) {
	s := e2e.NewScene(t)
	key, claim, rest := s.SecretWith("key", "decrypts"), claim(s, "data"), e2e.Objects{s.Settings("a", "1"), s.Settings("b", "1")}
	s.Apply(mounting(s.Deployment("db", e2e.AnyImage), claim, key), claim, key, rest)
	s.Apply(claim, rest).Finds(plan.Warning, code.ObjectKept, "/key")
	s.Exists(key)
}
