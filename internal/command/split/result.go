package split

import "dunnage.dev/dunnage/plan"

// FileState says how a file on disk compares with the one that split generates.
type FileState string

// The states of a file, before it is written.
const (
	FileSame    FileState = "unchanged"
	FileNew     FileState = "new"
	FileChanged FileState = "changed"
	FileStale   FileState = "stale" // An earlier run wrote it, and this one does not.
)

// FileStatus is the state of one file of the folder.
type FileStatus struct {
	Path  string    `json:"path"`
	State FileState `json:"state"`
}

// Result is what a split wrote, or would write.
type Result struct {
	Folder  string       `json:"folder"`
	Written bool         `json:"written"`
	Files   []FileStatus `json:"files"`
	// Values are the settings, as "key=value", that switch off the CRDs in a chart's templates.
	Values   []string      `json:"values,omitempty"`
	Findings plan.Findings `json:"findings"`
}

// Differing returns the number of files that are not up to date.
func (r Result) Differing() int {
	count := 0
	for _, file := range r.Files {
		if file.State != FileSame {
			count++
		}
	}
	return count
}
