// Package earlier works on a release, backups and a saved plan that the program of an earlier release made.
package earlier

import (
	"bytes"
	"encoding/base64"
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"dunnage.dev/dunnage/internal/cli/clitest"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
)

func TestMain(m *testing.M) { clitest.Main(m) }

// TestWhatAnEarlierReleaseStored runs the scripts of testdata. They have its files, and one more command:
//
//	recreate FILE   create the objects that record.sh has recorded, and set $CLUSTER_ID to what identifies the cluster in a plan
func TestWhatAnEarlierReleaseStored(t *testing.T) {
	params := clitest.Scripts("testdata")
	params.Cmds["recreate"] = clitest.Plain(1, recreate)
	params.Setup = func(env *testscript.Env) error {
		if err := clitest.SetUp(env); err != nil {
			return err
		}
		return os.CopyFS(env.WorkDir, os.DirFS("testdata"))
	}
	testscript.Run(t, params)
}

// recreate gives each object its recorded field managers. A server cannot be asked for a UID, so the record gets the new ones.
// That is the only change to what was stored.
func recreate(ts *testscript.TestScript, args []string) {
	t := clitest.T(ts)
	objects, err := client.New(sandboxtest.Config(t), client.Options{})
	ts.Check(err)
	newUIDs := map[types.UID]types.UID{}
	var record *unstructured.Unstructured
	for _, object := range fixture.Objects(ts.ReadFile(args[0])) {
		oldUID, managers := object.GetUID(), object.GetManagedFields()
		object.SetUID("")
		object.SetResourceVersion("")
		sandboxtest.Eventually(t, func() error { return objects.Create(t.Context(), object) }) // A new CRD may not be served yet.
		sandboxtest.Eventually(t, func() error {
			if err := objects.Get(t.Context(), client.ObjectKeyFromObject(object), object); err != nil {
				return err
			}
			object.SetManagedFields(managers)
			return objects.Update(t.Context(), object)
		})
		newUIDs[oldUID] = object.GetUID()
		if object.Object["type"] == "dunnage.dev/record" {
			record = object
		}
	}
	replaceUIDs(ts, record, newUIDs)
	ts.Check(objects.Update(t.Context(), record))

	system := sandboxtest.Ref("v1", "Namespace", "", "kube-system")
	ts.Check(objects.Get(t.Context(), client.ObjectKeyFromObject(system), system))
	ts.Setenv("CLUSTER_ID", string(system.GetUID()))
}

func replaceUIDs(ts *testscript.TestScript, head *unstructured.Unstructured, newUIDs map[types.UID]types.UID) {
	encoded, _, err := unstructured.NestedString(head.Object, "data", "record")
	ts.Check(err)
	frame, err := base64.StdEncoding.DecodeString(encoded)
	ts.Check(err)
	record, err := blob.Decompress(frame)
	ts.Check(err)
	for before, after := range newUIDs {
		record = bytes.ReplaceAll(record, []byte(before), []byte(after))
	}
	frame, err = blob.Compress(record)
	ts.Check(err)
	ts.Check(unstructured.SetNestedField(head.Object, base64.StdEncoding.EncodeToString(frame), "data", "record"))
}
