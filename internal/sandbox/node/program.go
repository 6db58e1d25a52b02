package node

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/sandbox/kubeconfig"
	"dunnage.dev/dunnage/internal/sandbox/runtime"
	"dunnage.dev/dunnage/internal/sandbox/wire"
)

// program is the runner of a container in whose place a local program runs.
type program struct {
	*container
	command []string
}

func (p *program) run(ctx context.Context) exit {
	configure := p.configureConfined
	switch p.pod.node.host.Request.Confinement {
	case wire.Unconfined:
		return p.runOnHost(ctx)
	case wire.OwnNetwork:
		if _, err := p.pod.node.network(); errors.Is(err, runtime.ErrUnavailable) {
			return p.runOnHost(ctx)
		}
		configure = p.configureTrusted
	}
	var spec runtime.Spec
	if !p.prepare(ctx, func() (err error) { spec, err = configure(ctx); return err }) {
		return exit{code: cannotStart}
	}
	return p.runInNamespaces(ctx, spec, &execution{dial: p.pod.network.dialEither})
}

// arguments returns what follows the local command. That replaces the image's entry point, which is the first word of command.
func (p *program) arguments(variables map[string]string) []string {
	args := expand(slices.Concat(p.spec.Command[min(1, len(p.spec.Command)):], p.spec.Args), variables)
	for i, arg := range args {
		if arg == "--leader-elect" || arg == "--leader-elect=true" {
			// controller-runtime reads the Lease's namespace from a fixed path, which a program has only in a mount namespace.
			args[i] = "--leader-elect=false"
		}
	}
	return args
}

// configureConfined gives the program nothing of the user's but its own file.
func (p *program) configureConfined(ctx context.Context) (runtime.Spec, error) {
	const own, nonRoot = "/.dunnage/", 65532
	variables, err := p.variables(ctx, true)
	if err != nil {
		return runtime.Spec{}, err
	}
	// What a script or a dynamically linked program needs. /usr/src and most of /etc may be the user's own.
	system := []string{
		"/bin", "/sbin", "/lib", "/lib64", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/share",
		"/usr/local/bin", "/usr/local/lib", "/etc/alternatives", "/etc/ld.so.cache",
	}
	mounts, err := p.mountsOnNetwork(variables, func(path string) bool {
		return slices.ContainsFunc(system, func(shown string) bool { return isWithin(path, shown) }) && machineHasFile(path)
	})
	if err != nil {
		return runtime.Spec{}, err
	}
	config, err := p.writeKubeconfig(ctx)
	executable := own + "bin/" + filepath.Base(p.command[0])
	env := map[string]string{"PATH": defaultPath, "HOME": "/tmp", "HOSTNAME": p.pod.hostname()}
	maps.Copy(env, variables)
	env["KUBECONFIG"], env["TMPDIR"], env["DUNNAGE_POD_ROOT"] = own+"kubeconfig", "/tmp", "/"
	return runtime.Spec{
		System: system,
		Mounts: append(mounts,
			runtime.Mount{Source: p.command[0], Target: executable, ReadOnly: true},
			runtime.Mount{Source: config, Target: env["KUBECONFIG"], ReadOnly: true}),
		UID: nonRoot, GID: nonRoot,
		Argv: slices.Concat([]string{executable}, p.command[1:], p.arguments(variables)), Env: environ(env),
	}, err
}

// configureTrusted leaves the program the user's files and variables, and puts the volumes at their paths as well.
func (p *program) configureTrusted(ctx context.Context) (runtime.Spec, error) {
	l, err := p.newLaunch(ctx, true)
	if err != nil {
		return runtime.Spec{}, err
	}
	mounts, err := p.mountsOnNetwork(l.variables, machineHasFile)
	if err != nil {
		return runtime.Spec{}, err
	}
	// On some systems the C library asks a daemon for host names, which would not know the sandbox's.
	if rules, err := os.ReadFile(nameRules); err == nil {
		own := filepath.Join(p.pod.dir, p.spec.Name+".nsswitch.conf")
		if err := os.WriteFile(own, regexp.MustCompile("(?m)^hosts:.*").ReplaceAll(rules, []byte("hosts: files dns")), 0o600); err != nil {
			return runtime.Spec{}, err
		}
		mounts = append(mounts, runtime.Mount{Source: own, Target: nameRules, ReadOnly: true})
	}
	// No proxy can be reached from the Pod's network, and a program would send it the calls to the API server.
	inherited := slices.DeleteFunc(l.inherited, func(variable string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
		return slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"}, name)
	})
	env := map[string]string{}
	for _, variable := range slices.Concat(inherited, l.env, l.own) {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	return runtime.Spec{
		Trusted: true, Mounts: slices.DeleteFunc(mounts, p.disturbsUsersFiles), UID: os.Geteuid(), GID: os.Getegid(),
		Argv: l.argv, Env: environ(env), Dir: p.pod.node.host.Request.WorkDir,
	}, nil
}

func machineHasFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

const nameRules = "/etc/nsswitch.conf"

// disturbsUsersFiles reports whether a mount would hide what the program needs, as an emptyDir at /tmp does. In a folder
// that has gained a mount point, new files stay in memory, so mounts in folders that the user writes to count too.
func (p *program) disturbsUsersFiles(m runtime.Mount) bool {
	request := p.pod.node.host.Request
	written := []string{"/tmp", filepath.Dir(request.Dir), request.WorkDir}
	if home, err := os.UserHomeDir(); err == nil {
		written = append(written, home)
	}
	needed := append([]string{p.command[0], "/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/etc/passwd"}, written...)
	hides := slices.ContainsFunc(needed, func(path string) bool { return isWithin(path, m.Target) })
	return hides || slices.ContainsFunc(written, func(folder string) bool { return isWithin(m.Target, folder) })
}

// writeKubeconfig writes the kubeconfig of the Pod's ServiceAccount, and returns its path.
func (p *program) writeKubeconfig(ctx context.Context) (string, error) {
	token, err := p.pod.volumes.token(ctx, "")
	if err != nil {
		return "", err
	}
	config := rest.AnonymousClientConfig(p.pod.node.config)
	config.BearerToken = token
	data, err := kubeconfig.Encode(config, p.pod.object.Namespace)
	if err != nil {
		return "", err
	}
	path := filepath.Join(p.pod.dir, p.spec.Name+".kubeconfig")
	return path, os.WriteFile(path, data, 0o600)
}
