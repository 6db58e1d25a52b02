// Package info is the contract by which a sandbox tells its clients that
// it is one, and which images have a real program behind them.
package info

import (
	"strconv"
	"strings"
)

// The ConfigMap that a sandbox publishes. Every authenticated user can read it.
const (
	Namespace = "kube-public"
	Name      = "dunnage-sandbox"
)

const (
	keyRun       = "run"
	keyRehearsal = "rehearsal"
	keyInstalled = "pullInstalled"
	keyPatterns  = "pullPatterns"
)

// Info is the content of the ConfigMap.
type Info struct {
	// Rehearsal means that nobody outside the run will start a controller.
	Rehearsal bool
	// Run lists the images whose Pods run a local program.
	Run []string
	// Pull says which images are pulled and run.
	Pull Pull
}

// Parse reads the ConfigMap's data.
func Parse(data map[string]string) Info {
	info := Info{Rehearsal: data[keyRehearsal] == "true"}
	info.Run = append(info.Run, strings.Fields(data[keyRun])...)
	info.Pull.Installed = data[keyInstalled] == "true"
	info.Pull.Patterns = append(info.Pull.Patterns, strings.Fields(data[keyPatterns])...)
	return info
}

// Data is the inverse of Parse.
func (i Info) Data() map[string]string {
	return map[string]string{
		keyRun:       strings.Join(i.Run, "\n"),
		keyRehearsal: strconv.FormatBool(i.Rehearsal),
		keyInstalled: strconv.FormatBool(i.Pull.Installed),
		keyPatterns:  strings.Join(i.Pull.Patterns, "\n"),
	}
}

// Runs reports whether a container with this image, in a workload of a bundle, runs a real program.
func (i Info) Runs(image string) bool {
	return i.Index(image) >= 0 || i.Pull.Installed || i.Pull.Names(image)
}

// RunsAny reports whether some container may run a real program.
func (i Info) RunsAny() bool { return len(i.Run) > 0 || i.Pull.Any() }

// Index returns the entry of Run that serves the image, or -1. An entry with
// a tag or digest wins over one without, which matches every tag.
func (i Info) Index(image string) int {
	repository, tag, digest := split(image)
	best := -1
	for n, entry := range i.Run {
		entryRepository, entryTag, entryDigest := split(entry)
		otherTag := entryTag != "" && entryTag != tag
		otherDigest := entryDigest != "" && entryDigest != digest
		if entryRepository != repository || otherTag || otherDigest {
			continue
		}
		if entryTag != "" || entryDigest != "" {
			return n
		}
		if best < 0 {
			best = n
		}
	}
	return best
}

func split(image string) (repository, tag, digest string) {
	repository, digest, _ = strings.Cut(image, "@")
	// A colon before the last slash belongs to the registry's port.
	if colon := strings.LastIndex(repository, ":"); colon > strings.LastIndex(repository, "/") {
		return repository[:colon], repository[colon+1:], digest
	}
	return repository, "", digest
}
