//go:build !nosandbox && unix

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"dunnage.dev/dunnage/internal/sandbox/plane"
	"dunnage.dev/dunnage/internal/sandbox/wire"
)

// newRequest checks the options here, where a mistake can still be an error
// rather than a Pod that does not start.
func newRequest(options Options) (wire.Request, error) {
	request := wire.Request{Rehearsal: options.Rehearsal, KubeVersion: options.KubeVersion, APIServer: options.APIServer, Pull: options.Pull}
	request.Confinement = options.Confinement
	if options.Confinement == Unconfined && len(options.Run) == 0 {
		return request, errors.New("--unconfined needs --run: an image always runs confined")
	}
	if options.Pull.Any() && options.Images == nil {
		return request, errors.New("the sandbox is to pull images, and has nothing to pull them with")
	}
	// A version as a cluster gives it, such as v1.34.2-eks-1, has the API of its minor version.
	if v, err := version.ParseGeneric(options.KubeVersion); err == nil {
		request.KubeVersion = fmt.Sprintf("%d.%d", v.Major(), v.Minor())
	}
	if versions := plane.Versions(); request.KubeVersion != "" && !slices.Contains(versions, request.KubeVersion) {
		return request, fmt.Errorf("the sandbox cannot emulate Kubernetes %q: choose one of %s",
			options.KubeVersion, strings.Join(versions, ", "))
	}
	for _, run := range options.Run {
		if len(run.Command) == 0 {
			return request, fmt.Errorf("image %q has no command", run.Image)
		}
		if slices.Contains(request.Info().Run, run.Image) {
			return request, fmt.Errorf("image %q has two commands", run.Image)
		}
		program, err := exec.LookPath(run.Command[0])
		if err == nil {
			program, err = filepath.Abs(program)
		}
		if err != nil {
			return request, fmt.Errorf("command for image %q: %w", run.Image, err)
		}
		request.Run = append(request.Run, Run{Image: run.Image, Command: append([]string{program}, run.Command[1:]...)})
	}
	var err error
	request.WorkDir, err = os.Getwd()
	return request, err
}

// privateDir makes a directory that only this user can enter.
func privateDir() (string, error) {
	parent, err := filepath.Abs(os.TempDir())
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, "dunnage-sandbox-")
}
