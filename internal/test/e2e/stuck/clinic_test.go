// Package stuck_test makes each kind of dead webhook and stuck deletion, and repairs it with the command that doctor prints.
package stuck_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/cli/clitest"
	"dunnage.dev/dunnage/internal/command/doctor"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox/kubeconfig"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func TestMain(m *testing.M) {
	clitest.Child()
	e2e.Main(m)
}

// clinic is a scene, and a command line whose namespace is the scene's.
type clinic struct {
	*e2e.Scene
	kubeconfig string
}

func open(s *e2e.Scene) *clinic {
	s.Kube.Apply(s.NamespaceNamed(s.Namespace))
	data, err := kubeconfig.Encode(s.Config, s.Namespace)
	s.Check(err)
	c := &clinic{Scene: s, kubeconfig: filepath.Join(s.TempDir(), "kubeconfig")}
	s.Check(os.WriteFile(c.kubeconfig, data, 0o600))
	return c
}

// ownCluster starts a sandbox for tests that each break a whole cluster, and leave it repaired. It returns what runs them in turn.
func ownCluster(t *testing.T) func(name string, test func(*clinic)) {
	t.Parallel()
	config, count := sandboxtest.Fresh(t), 0
	return func(name string, test func(*clinic)) {
		count++
		t.Run(name, func(t *testing.T) { test(open(e2e.SceneIn(t, config, fmt.Sprintf("own%d", count)))) })
	}
}

func (c *clinic) run(command ...string) (exit int, stdout, all string) {
	exit, stdout, stderr := clitest.Run(c, command[1:]...)
	return exit, stdout, stdout + stderr
}

// mine leaves out other tests' findings, and the kinds of finding that are tested elsewhere.
func (c *clinic) mine(all []doctor.Finding) []doctor.Finding {
	codes := []plan.Code{code.NoBackend, code.BadCertificate, code.Finalizer, code.VolumeInUse, code.StuckDeletion, code.NamespaceMissing}
	return slices.DeleteFunc(all, func(f doctor.Finding) bool {
		return !slices.Contains(codes, f.Code) || !strings.Contains(f.Ref.String(), c.Namespace)
	})
}

func (c *clinic) findings() []doctor.Finding {
	c.Helper()
	_, stdout, all := c.run("dunnage", "doctor", "--kubeconfig", c.kubeconfig, "-o", "json")
	var report struct{ Clusters []doctor.Report }
	if err := json.Unmarshal([]byte(stdout), &report); err != nil || len(report.Clusters) != 1 {
		c.Fatal(err, all)
	}
	if strings.Contains(all, "PRIVATE KEY") {
		c.Fatal("doctor has printed a key")
	}
	return c.mine(report.Clusters[0].Findings)
}

// findingsIn returns what doctor would find if nothing changed for some time.
func (c *clinic) findingsIn(later time.Duration) []doctor.Finding {
	c.Helper()
	report, err := doctor.Examine(c.Context(), c.AsAdministrator(), doctor.Options{Now: time.Now().Add(later)})
	c.Check(err)
	return c.mine(report.Findings)
}

func text(findings ...doctor.Finding) string {
	var lines []string
	for _, f := range findings {
		lines = append(lines, fmt.Sprintf("%s %s %s: %s; %s", f.Severity, f.Code, f.Ref, f.Summary, strings.Join(f.Details, "; ")))
	}
	return strings.Join(lines, "\n")
}

func lacks(text string, phrases ...string) error {
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			return fmt.Errorf("want %q in:\n%s", phrase, text)
		}
	}
	return nil
}

// await waits until there are so many findings, and returns the first that has all the phrases.
func (c *clinic) await(count int, phrases ...string) (match doctor.Finding) {
	c.Helper()
	sandboxtest.Eventually(c.T, func() error {
		found := c.findings()
		i := slices.IndexFunc(found, func(f doctor.Finding) bool { return lacks(text(f), phrases...) == nil })
		if len(found) != count || i < 0 {
			return fmt.Errorf("want %d findings, and one with %q; got:\n%s", count, phrases, text(found...))
		}
		match = found[i]
		return nil
	})
	return match
}

func (c *clinic) awaitHealthy() {
	c.Helper()
	sandboxtest.Eventually(c.T, func() error {
		if found := c.findings(); len(found) > 0 {
			return errors.New(text(found...))
		}
		return nil
	})
}

// repair runs a finding's first command as it was printed, wants an exit code, and returns the output.
func (c *clinic) repair(f doctor.Finding, want int, extra ...string) string {
	c.Helper()
	command := slices.Concat(f.Repairs[0].Command, []string{"--yes"}, extra)
	exit, _, all := c.run(command...)
	if exit != want {
		c.Fatalf("%q has the exit code %d, want %d:\n%s", command, exit, want, all)
	}
	return all
}

func (c *clinic) repairWithKubectl(f doctor.Finding) {
	c.Helper()
	if _, err := exec.LookPath("kubectl"); err != nil {
		c.Skip("the repair needs kubectl")
	}
	command := f.Repairs[0].Command
	kubectl := exec.CommandContext(c.Context(), command[0], command[1:]...)
	kubectl.Env = append(os.Environ(), "KUBECONFIG="+c.kubeconfig, "KUBECACHEDIR="+c.TempDir())
	if output, err := kubectl.CombinedOutput(); err != nil {
		c.Fatal(err, string(output))
	}
}

// repairAfter makes a repair, and calls meanwhile while the user reads its plan.
func (c *clinic) repairAfter(f doctor.Finding, finalizer string, meanwhile func()) error {
	options := doctor.FixOptions{
		Backups: backup.Target{Namespace: c.Namespace}, Finalizer: finalizer,
		Confirm: func(context.Context, *doctor.FixPlan) error { meanwhile(); return nil },
	}
	_, object, _ := strings.Cut(f.Repairs[0].Command[3], "=")
	_, err := doctor.Fix(c.Context(), c.AsAdministrator(), f.Code, object, options)
	return err
}

// remove deletes an object, and does not wait until it has gone.
func (c *clinic) remove(object e2e.Object, options ...client.DeleteOption) {
	c.Helper()
	objects, err := client.New(c.Config, client.Options{Log: logr.FromSlogHandler(slog.DiscardHandler)})
	c.Check(err)
	c.Check(objects.Delete(c.Context(), object.DeepCopy(), options...))
}

// backedUp returns all that is in the backups which a repair's output names, as JSON.
func (c *clinic) backedUp(output, namespace string) string {
	c.Helper()
	var all []byte
	for _, location := range regexp.MustCompile(namespace+`/[\w.-]+-\d{8}-\d{6}-\w{5}`).FindAllString(output, -1) {
		c.Check(c.OpenBackupAt(location).Each(c.Context(), func(o e2e.Object) error {
			data, err := o.MarshalJSON()
			all = append(all, data...)
			return err
		}))
	}
	return string(all)
}

func held(object e2e.Object, finalizers ...string) e2e.Object {
	return e2e.With(object, "metadata/finalizers", finalizers)
}

func (c *clinic) awaitPods(deployment e2e.Object, ready string) {
	c.Helper()
	c.Kube.Await(deployment, "{.status.readyReplicas}", ready)
}
