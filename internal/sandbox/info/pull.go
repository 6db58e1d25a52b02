package info

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Pull says which images the node pulls and runs. The zero value picks none.
type Pull struct {
	// Installed picks the Pods of the workloads and hooks that an installer wrote, and none that an operator creates.
	Installed bool
	// Patterns pick images by name, whoever creates their Pods. See Match.
	Patterns []string
}

// Any reports whether some image may be pulled.
func (p Pull) Any() bool { return p.Installed || len(p.Patterns) > 0 }

// Names reports whether one of the patterns matches an image.
func (p Pull) Names(image string) bool {
	return slices.ContainsFunc(p.Patterns, func(pattern string) bool { return Match(pattern, image) })
}

// Match reports whether a pattern matches an image's name as a Pod gives it. "*" stands for any text, slashes
// included. A pattern without a tag or digest matches every tag and digest.
func Match(pattern, image string) bool {
	whole := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "?")), `\*`, ".*") + "$")
	repository, tag, digest := split(image)
	return slices.ContainsFunc([]string{image, repository, repository + ":" + tag, repository + "@" + digest}, whole.MatchString)
}

// Crashes reports whether an image is one that is never pulled, and crashes on purpose.
func Crashes(image string) bool { return strings.HasPrefix(path.Base(image), "dunnage-crash") }

// StaysPending reports whether an image is one that is never pulled, and on purpose never starts.
func StaysPending(image string) bool { return strings.HasPrefix(path.Base(image), "dunnage-pending") }

// PulledCondition is a condition of each Pod that has an image to pull. While it is false, it has one of the reasons below.
const PulledCondition corev1.PodConditionType = "dunnage.dev/ImagesPulled"

const (
	// Pulling means that a pull is under way. It fails by itself if the registry stalls, so it needs no timeout.
	Pulling = "Pulling"
	// PullBackOff means that several tries have failed. The user may yet push the image.
	PullBackOff = "BackOff"
	// PullFailed takes the place of PullBackOff in a rehearsal, where nobody will.
	PullFailed = "Failed"
)

// PullIs reports whether a Pod's PulledCondition has a reason.
func PullIs(pod corev1.Pod, reason string) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == PulledCondition && c.Reason == reason
	})
}
