package node

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/kubernetes/third_party/forked/golang/expansion"

	"dunnage.dev/dunnage/internal/sandbox/kubeconfig"
)

// launch is a container translated for a process that has no container around it.
type launch struct {
	argv, env []string
	ports     *ports
}

func (c *container) newLaunch(ctx context.Context, mounts *mounts) (*launch, error) {
	variables, err := c.variables(ctx)
	if err != nil {
		return nil, err
	}
	// The program replaces the image's entry point, which is the command's first word.
	args := slices.Concat(c.spec.Command[min(1, len(c.spec.Command)):], c.spec.Args)
	for i, arg := range args {
		arg = expansion.Expand(arg, expansion.MappingFuncFor(variables))
		if arg == "--leader-elect" || arg == "--leader-elect=true" {
			// controller-runtime reads the Lease's namespace from a fixed path, and exits without it.
			arg = "--leader-elect=false"
		}
		args[i] = mounts.rewrite(arg)
	}
	var env []string
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, mounts.rewrite(name+"="+variables[name]))
	}

	l := &launch{argv: slices.Concat(c.command, args), ports: newPorts(c.spec)}
	if err := l.ports.rewrite(l.argv[1:], env); err != nil {
		return nil, err
	}
	own, err := c.ownVariables(ctx, mounts)
	// If Dunnage itself runs in a Pod, these variables would lead the program to that real cluster.
	inherited := slices.DeleteFunc(slices.Clone(c.pod.node.host.Environ), func(variable string) bool {
		return strings.HasPrefix(variable, "KUBERNETES_SERVICE_") || strings.HasPrefix(variable, "KUBERNETES_MASTER=")
	})
	l.env = slices.Concat(inherited, []string{"HOSTNAME=" + c.pod.object.Name}, env, own)
	return l, err
}

// ownVariables are those that a Pod cannot override. It writes the files that they name.
func (c *container) ownVariables(ctx context.Context, mounts *mounts) ([]string, error) {
	token, err := mounts.token(ctx, "")
	if err != nil {
		return nil, err
	}
	config := rest.AnonymousClientConfig(c.pod.node.config)
	config.BearerToken = token
	data, err := kubeconfig.Encode(config, c.pod.object.Namespace)
	if err != nil {
		return nil, err
	}
	// controller-runtime looks for its certificate under TMPDIR, where kubebuilder mounts it.
	file, tmp := filepath.Join(c.pod.root, "."+c.spec.Name+".kubeconfig"), filepath.Join(c.pod.root, "tmp")
	if err := os.MkdirAll(tmp, 0o700); err != nil {
		return nil, err
	}
	return []string{"KUBECONFIG=" + file, "TMPDIR=" + tmp, "DUNNAGE_POD_ROOT=" + c.pod.root}, os.WriteFile(file, data, 0o600)
}
