package node

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/util/tail"
	"k8s.io/utils/ptr"

	sandboxinfo "dunnage.dev/dunnage/internal/sandbox/info"
	"dunnage.dev/dunnage/internal/sandbox/pull"
	"dunnage.dev/dunnage/internal/sandbox/runtime"
)

const (
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// These are how much a kubelet takes of the end of a termination message, or of the log in its place.
	longestMessage, longestLogMessage, logMessageLines = 4096, 2048, 80
	// pullPatience allows for a registry's hiccup, and for a pull secret that another Pod is about to create.
	pullPatience = 4 * time.Second
)

// image is the runner of a container whose own image runs.
type image struct {
	*container
	pulled pull.Image
}

func (i *image) run(ctx context.Context) exit {
	var spec runtime.Spec
	if !i.pull(ctx) || !i.prepare(ctx, func() (err error) { spec, err = i.configure(ctx); return err }) {
		return exit{code: cannotStart}
	}
	end := i.runInNamespaces(ctx, spec, &execution{hasImage: true, stopSignal: i.stopSignal(), dial: i.pod.network.dial})
	if end.message == "" {
		end.message = i.terminationMessage(end.code)
	}
	return end
}

func (i *image) terminationMessage(code int) string {
	message, _, _ := tail.ReadAtMost(i.messageFile(), longestMessage) // A container need not leave one.
	if len(message) > 0 || code == 0 || i.spec.TerminationMessagePolicy != corev1.TerminationMessageFallbackToLogsOnError {
		return string(message)
	}
	i.mu.Lock()
	lines, _, _ := i.log.from(0)
	i.mu.Unlock()
	for _, line := range lines[max(0, len(lines)-logMessageLines):] {
		message = append(append(message, line.text...), '\n')
	}
	return string(message[max(0, len(message)-longestLogMessage):])
}

// pull tries until it has the image, and reports false if the context ends first.
func (i *image) pull(ctx context.Context) bool {
	n, nextDelay, began := i.pod.node, backOff(), time.Now()
	if i.pulled.Root == "" {
		i.setPullState(sandboxinfo.Pulling)
		defer i.setPullState("")
	}
	for i.pulled.Root == "" {
		pulled, err := n.host.Images.Pull(ctx, i.spec.Image, pull.Secrets(ctx, n.client, i.pod.object))
		if ctx.Err() != nil {
			return false
		}
		if err == nil {
			i.pulled = pulled
			i.set(func(s *corev1.ContainerStatus) { s.ImageID = pulled.ID })
			break
		}
		i.wait(ctx, "ErrImagePull", "Failed", fmt.Sprintf("Failed to pull image %q: %v", i.spec.Image, err))
		if !sleep(ctx, firstBackOff) {
			return false
		}
		i.wait(ctx, "ImagePullBackOff", "BackOff", fmt.Sprintf("Back-off pulling image %q: %v", i.spec.Image, err))
		switch {
		case time.Since(began) < pullPatience:
		case n.host.Request.Rehearsal:
			i.setPullState(sandboxinfo.PullFailed)
		default:
			i.setPullState(sandboxinfo.PullBackOff)
		}
		if !sleep(ctx, nextDelay()) {
			return false
		}
	}
	return true
}

func (i *image) setPullState(state string) {
	i.set(func(*corev1.ContainerStatus) { i.pullState = state })
}

// setPulledCondition tells a waiting client how the pulls go, if the Pod has any. A failure comes before a pull under way.
func (p *pod) setPulledCondition(status *corev1.PodStatus) {
	var reason string
	for _, c := range p.containers {
		c.mu.Lock()
		if reason == "" || reason == sandboxinfo.Pulling {
			reason = cmp.Or(c.pullState, reason)
		}
		c.mu.Unlock()
	}
	if slices.ContainsFunc(p.containers, func(c *container) bool { _, ok := c.runner.(*image); return ok }) {
		setCondition(status, sandboxinfo.PulledCondition, reason == "", reason)
	}
}

// configure joins the Pod's settings and the image's, as a kubelet and its container runtime do.
func (i *image) configure(ctx context.Context) (runtime.Spec, error) {
	variables, err := i.variables(ctx, true)
	if err != nil {
		return runtime.Spec{}, err
	}
	as, err := resolveUser(i.pulled, i.pod.object, &i.spec)
	if err != nil {
		return runtime.Spec{}, err
	}
	mounts, err := i.mountsOnNetwork(variables, i.hasFile)
	if err != nil {
		return runtime.Spec{}, err
	}
	if len(i.pod.containers) > 1 { // A Pod's containers share this folder, and each has its own otherwise.
		shared := runtime.Mount{Source: filepath.Join(i.pod.dir, "shm"), Target: "/dev/shm"}
		if err := os.MkdirAll(shared.Source, 0o777); err != nil {
			return runtime.Spec{}, err
		}
		mounts = slices.Insert(mounts, 0, shared) // A volume at that path covers it.
	}
	if err := os.WriteFile(i.messageFile(), nil, 0o600); err != nil {
		return runtime.Spec{}, err
	}
	if path := i.spec.TerminationMessagePath; path != "" {
		mounts = append(mounts, runtime.Mount{Source: i.messageFile(), Target: path})
	}
	env := map[string]string{"PATH": defaultPath, "HOME": as.home, "HOSTNAME": i.pod.hostname()}
	for _, variable := range i.pulled.Env {
		if name, value, ok := strings.Cut(variable, "="); ok {
			env[name] = value
		}
	}
	maps.Copy(env, variables)
	spec := runtime.Spec{
		Image: i.pulled.Root, Mounts: mounts, UID: as.uid, GID: as.gid,
		Argv: commandLine(i.pulled, expand(i.spec.Command, variables), expand(i.spec.Args, variables)),
		Env:  environ(env), Dir: cmp.Or(i.spec.WorkingDir, i.pulled.WorkingDir),
		Memory:       i.spec.Resources.Limits.Memory().Value(),
		ReadOnlyRoot: i.spec.SecurityContext != nil && ptr.Deref(i.spec.SecurityContext.ReadOnlyRootFilesystem, false),
	}
	if spec.ReadOnlyRoot {
		spec.Writable = i.pulled.Volumes // containerd gives each a volume, with the image's files in it.
	}
	return spec, nil
}

func (i *image) hasFile(path string) bool {
	_, isFile := fileInImage(i.pulled.Root, path)
	return isFile
}

// commandLine gives a Pod's command and args precedence. A command also drops the image's own arguments.
func commandLine(image pull.Image, command, args []string) []string {
	switch {
	case len(command) > 0:
		return slices.Concat(command, args)
	case len(args) > 0:
		return slices.Concat(image.Entrypoint, args)
	}
	return slices.Concat(image.Entrypoint, image.Cmd)
}

func (i *image) messageFile() string { return filepath.Join(i.pod.dir, i.spec.Name+".message") }

// stopSignal reads a signal in the forms SIGQUIT, QUIT and 3.
func (i *image) stopSignal() syscall.Signal {
	name := i.pulled.StopSignal
	if hooks := i.spec.Lifecycle; hooks != nil && hooks.StopSignal != nil {
		name = string(*hooks.StopSignal)
	}
	if number, err := strconv.ParseUint(name, 10, 6); err == nil {
		return syscall.Signal(number)
	}
	return unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG"))
}
