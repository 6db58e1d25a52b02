// Package sandbox runs a throw-away Kubernetes control plane as a child
// process: the real API server, etcd and workload controllers, with a
// node on which containers are simulated, run as local programs, or run from their images.
//
// The build tag nosandbox leaves the control plane out of the binary.
package sandbox

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/google/shlex"

	sandboxinfo "dunnage.dev/dunnage/internal/sandbox/info"
	"dunnage.dev/dunnage/internal/sandbox/pull"
	"dunnage.dev/dunnage/internal/sandbox/wire"
)

type (
	// Run names the local program that runs in place of an image.
	Run = wire.Run
	// Pull says which images are pulled and run.
	Pull = sandboxinfo.Pull
	// Report says what a sandbox has simulated since it started.
	Report = wire.Report
	// Webhook is an admission webhook that was simulated.
	Webhook = wire.Webhook
	// Conversion is a conversion webhook that was simulated.
	Conversion = wire.Conversion
	// Warning is a problem that the sandbox tolerated, or something that it could not do.
	Warning = wire.Warning
)

// The values of Options.Confinement.
const (
	OwnNetwork = wire.OwnNetwork
	Confined   = wire.Confined
	Unconfined = wire.Unconfined
)

// ErrUnavailable is what Start returns in a build without the control plane.
var ErrUnavailable = errors.New("this build has no sandbox: it needs Linux or macOS, and a binary built without the tag nosandbox")

// Options configure a sandbox. The zero value simulates every image.
type Options struct {
	Run []Run
	// Confinement applies to the programs of Run.
	Confinement wire.Confinement
	// Pull picks the images to run, and Images gets them. An entry of Run wins over Pull.
	Pull   Pull
	Images pull.Puller
	// Rehearsal tells clients that nobody will start a controller from outside.
	Rehearsal bool
	// KubeVersion is the version to emulate, "1.34" to "1.37". Empty means the newest.
	KubeVersion string
	// APIServer is the absolute path of a kube-apiserver program to run in place of the linked
	// one, so that tests can meet a version that is too old to emulate. There is no Report then.
	APIServer string
	// Output receives what programs and images print, each line after its Pod's name. It may be nil.
	Output io.Writer
}

// RunsAny reports whether some container may run a real program.
func (o Options) RunsAny() bool { return len(o.Run) > 0 || o.Pull.Any() }

// ParseRun reads IMAGE=COMMAND. The command is split into words as a shell
// would split it, but no shell runs and nothing is expanded.
func ParseRun(text string) (Run, error) {
	image, command, _ := strings.Cut(text, "=")
	words, err := shlex.Split(command)
	if err != nil {
		return Run{}, fmt.Errorf("command %q: %w", command, err)
	}
	if len(strings.Fields(image)) != 1 || len(words) == 0 {
		return Run{}, fmt.Errorf("%q is not IMAGE=COMMAND", text)
	}
	return Run{Image: strings.TrimSpace(image), Command: words}, nil
}
