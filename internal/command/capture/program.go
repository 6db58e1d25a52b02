package capture

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox"
)

const (
	// name is the name of the program's Pod, image, ServiceAccount and ClusterRoleBinding.
	name = "dunnage-capture"
	// outputLines is how much of its output a failure shows.
	outputLines int64 = 40
)

// program is a command that runs as a Pod of a sandbox. The sandbox stops the command and its children, even if this
// process is killed.
type program struct {
	Options
	sandbox *sandbox.Sandbox
	cluster *kube.Cluster
	home    string
}

func (p *program) start(ctx context.Context) error {
	if err := errors.Join(p.makeHome(), p.cluster.EnsureNamespace(ctx, p.Namespace)); err != nil {
		return err
	}
	core, named := p.cluster.Core.CoreV1(), metav1.ObjectMeta{Name: name}
	if _, err := core.ServiceAccounts(p.Namespace).Create(ctx, &corev1.ServiceAccount{ObjectMeta: named}, metav1.CreateOptions{}); err != nil {
		return err
	}
	if _, err := p.cluster.Core.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: named,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: p.Namespace, Name: name}},
	}, metav1.CreateOptions{}); err != nil {
		return err
	}
	// A kubelet would expand $(NAME).
	literal := strings.NewReplacer("$", "$$").Replace
	container := corev1.Container{Name: name, Image: name, Env: []corev1.EnvVar{{Name: "HOME", Value: literal(p.home)}}}
	// The sandbox's node ignores the security context. But Options.With may contain a namespace that enforces the Pod
	// Security Standards, which would refuse the Pod without it.
	container.SecurityContext = &corev1.SecurityContext{
		RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
		Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	for _, arg := range p.Command[1:] {
		container.Args = append(container.Args, literal(arg))
	}
	_, err := core.Pods(p.Namespace).Create(ctx, &corev1.Pod{ObjectMeta: named, Spec: corev1.PodSpec{
		ServiceAccountName: name, RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{container},
	}}, metav1.CreateOptions{})
	return err
}

// makeHome gives the program a home folder that links to everything in the user's, except that ~/.kube/config is the
// sandbox's. Many controllers read that file and ignore $KUBECONFIG, and would otherwise reach the user's cluster.
func (p *program) makeHome() (err error) {
	if p.home, err = p.sandbox.TempDir(); err != nil {
		return err
	}
	own, _ := os.UserHomeDir()
	entries, _ := os.ReadDir(own) // With no home to read, there is nothing to pass on.
	for _, entry := range entries {
		if entry.Name() != ".kube" {
			err = errors.Join(err, os.Symlink(filepath.Join(own, entry.Name()), filepath.Join(p.home, entry.Name())))
		}
	}
	folder := filepath.Join(p.home, ".kube")
	return errors.Join(err, os.Mkdir(folder, 0o700), p.sandbox.WriteKubeconfig(filepath.Join(folder, "config")))
}

// state returns an *Error if the program has exited with any code but 0.
func (p *program) state(ctx context.Context) (state, error) {
	pod, err := p.cluster.Core.CoreV1().Pods(p.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return state{}, fmt.Errorf("follow the command: %w", err)
	}
	for _, status := range pod.Status.ContainerStatuses {
		end := status.State.Terminated
		if end == nil {
			continue
		}
		if end.ExitCode != 0 {
			return state{}, &Error{Cause: fmt.Sprintf("the command failed, with exit code %d", end.ExitCode)}
		}
		return state{ended: true}, nil
	}
	return state{}, nil
}

func (p *program) output(ctx context.Context) string {
	log, err := p.cluster.Core.CoreV1().Pods(p.Namespace).GetLogs(name, &corev1.PodLogOptions{TailLines: new(outputLines)}).DoRaw(ctx)
	if err != nil {
		return "(it cannot be read: " + err.Error() + ")"
	}
	return strings.TrimSpace(string(log))
}
