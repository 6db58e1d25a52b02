// Package wire has the messages between a sandbox's parent process and its control
// plane. Both are the same binary, so none of it needs a version.
package wire

import sandboxinfo "dunnage.dev/dunnage/internal/sandbox/info"

// PlaneVariable is set in the environment of the process that is to be the plane.
const PlaneVariable = "DUNNAGE_SANDBOX_PLANE"

// ReportPath is where the API server serves the Report.
const ReportPath = "/dunnage/report"

// Socket is a file in the private directory, on which the plane serves what is
// not Kubernetes' API: StoredPath, and connections to Pods for API servers in other processes.
const Socket = "plane.sock"

// StoredPath gives etcd's values by key, for the keys that contain the parameter "part".
const StoredPath = "/stored"

// LagFile names the file in the private directory that keeps a peer from learning of changes to CRDs.
func LagFile(peer string) string { return peer + ".lag" }

// Run names the local program that runs in place of an image.
type Run struct {
	// Image matches every tag unless it has a tag or digest.
	Image string
	// Command replaces the image's entry point.
	Command []string
}

// Confinement says how much of the user's machine the programs of Run get. An image never gets any.
type Confinement int

const (
	// OwnNetwork gives a program its Pod's network and volumes, and leaves it the user's files and variables. Where the
	// system has no namespaces for that, it means Unconfined.
	OwnNetwork Confinement = iota
	// Confined gives a program no file, variable or network of the user's.
	Confined
	// Unconfined runs a program as the user's shell would.
	Unconfined
)

// Request is sent on the plane's standard input. The plane ends when that closes.
type Request struct {
	Dir         string // Private to the sandbox, and removed with it.
	WorkDir     string // Where programs start.
	Run         []Run
	Confinement Confinement
	Pull        sandboxinfo.Pull // If it picks any image, the parent serves them: see pull.Connect.
	Rehearsal   bool
	KubeVersion string
	// APIServer, if set, is a kube-apiserver program to run in place of the linked one.
	APIServer string
	// Peer, if set, asks for only an API server of this name, on the etcd of the plane in Dir.
	Peer string
}

// Info returns what the sandbox tells its clients about itself.
func (r Request) Info() sandboxinfo.Info {
	info := sandboxinfo.Info{Rehearsal: r.Rehearsal, Pull: r.Pull}
	for _, run := range r.Run {
		info.Run = append(info.Run, run.Image)
	}
	return info
}

// Ready is the plane's answer, on file descriptor 3, once it serves.
type Ready struct {
	Host  string
	CA    []byte
	Token string
}
