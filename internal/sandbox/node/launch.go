package node

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/sandbox/runtime"
)

// launch is a container translated for a program that has the user's files, and so may not have its volumes at their paths.
type launch struct {
	variables map[string]string
	argv      []string
	// Later variables win: those of the user, those of the Pod, and those that a Pod cannot override.
	inherited, env, own []string
}

func (p *program) newLaunch(ctx context.Context, onNetwork bool) (*launch, error) {
	variables, err := p.variables(ctx, onNetwork)
	if err != nil {
		return nil, err
	}
	mounts, err := p.mounts(variables)
	if err != nil {
		return nil, err
	}
	root := filepath.Join(p.pod.dir, p.spec.Name+".root")
	if err := linkMounts(p.pod.node.host.Request.Dir, root, mounts); err != nil {
		return nil, err
	}
	config, err := p.writeKubeconfig(ctx)
	if err != nil {
		return nil, err
	}
	// If Dunnage itself runs in a Pod, these variables would lead the program to that real cluster.
	inherited := slices.DeleteFunc(slices.Clone(p.pod.node.host.Environ), func(variable string) bool {
		return strings.HasPrefix(variable, "KUBERNETES_SERVICE_") || strings.HasPrefix(variable, "KUBERNETES_MASTER=")
	})
	return &launch{
		variables: variables, argv: slices.Concat(p.command, moveUnder(root, mounts, p.arguments(variables))),
		inherited: append(inherited, "HOSTNAME="+p.pod.object.Name), env: moveUnder(root, mounts, environ(variables)),
		// controller-runtime looks for its certificate under TMPDIR, where kubebuilder mounts it.
		own: []string{"KUBECONFIG=" + config, "TMPDIR=" + filepath.Join(root, "tmp"), "DUNNAGE_POD_ROOT=" + root},
	}, nil
}

// moveUnder rewrites, in place, each word that is a mounted path or NAME=PATH.
func moveUnder(root string, mounts []runtime.Mount, words []string) []string {
	for i, word := range words {
		value := word
		if !path.IsAbs(word) {
			_, value, _ = strings.Cut(word, "=")
		}
		if slices.ContainsFunc(mounts, func(m runtime.Mount) bool { return isWithin(value, m.Target) }) {
			words[i] = strings.TrimSuffix(word, value) + root + value
		}
	}
	return words
}

// linkMounts makes a folder that stands for /, with a link in the place of each mount. A mount below another is made in a
// volume, where a container may have left links of its own, so nothing here may lead out of the sandbox's directory.
func linkMounts(sandboxDir, root string, mounts []runtime.Mount) error {
	dir, err := os.OpenRoot(sandboxDir)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	inDir := func(path string) string { return strings.TrimPrefix(path, sandboxDir+"/") }
	outerFirst := slices.SortedStableFunc(slices.Values(mounts), func(a, b runtime.Mount) int { return strings.Compare(a.Target, b.Target) })
	for _, m := range outerFirst {
		link, source := filepath.Join(root, m.Target), filepath.Join(m.Source, m.SubPath)
		if _, err := dir.Lstat(inDir(source)); err != nil {
			if err := dir.MkdirAll(inDir(source), 0o700); err != nil {
				return err
			}
		}
		if err := dir.MkdirAll(inDir(filepath.Dir(link)), 0o700); err != nil {
			return err
		}
		target, err := relativePath(filepath.Dir(link), m.Source)
		if err != nil {
			return err
		}
		if err := dir.Symlink(filepath.Join(target, m.SubPath), inDir(link)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return dir.MkdirAll(inDir(filepath.Join(root, "tmp")), 0o700)
}

// relativePath returns the target for a link in one folder to another, though links lead to either.
func relativePath(from, to string) (string, error) {
	from, err := filepath.EvalSymlinks(from)
	if err != nil {
		return "", err
	}
	if to, err = filepath.EvalSymlinks(to); err != nil {
		return "", err
	}
	return filepath.Rel(from, to)
}
