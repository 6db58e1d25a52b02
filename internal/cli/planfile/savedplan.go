// Package planfile reads and writes the file of 'dunnage plan --out'. The file contains no object and no value of a
// chart, only what is needed to load the bundle again and to check that it is the same. docs/reference/formats.md has the layout.
package planfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"dunnage.dev/dunnage/internal/fileio"
	"dunnage.dev/dunnage/plan"
)

const (
	format   = 2
	maxBytes = 256 << 20
)

// File is a saved plan.
type File struct {
	Format   int        `json:"dunnagePlan"`
	Cluster  Cluster    `json:"cluster"`
	Sources  Sources    `json:"sources"`
	Settings Settings   `json:"settings"`
	Bundle   Pin        `json:"bundle"`
	Plan     *plan.Plan `json:"plan"`
}

// Cluster identifies a cluster.
type Cluster struct {
	Server string `json:"server"`
	// ID is the UID of the namespace kube-system, for a user who may read it.
	ID string `json:"id,omitempty"`
}

// Is reports whether two are the same cluster. Two accounts may reach one by different addresses.
func (c Cluster) Is(other Cluster) bool {
	if c.ID != "" && other.ID != "" {
		return c.ID == other.ID
	}
	return c.Server == other.Server
}

// Sources say how to load the bundle, without credentials and without what --set gave.
type Sources struct {
	Locations       []string `json:"locations"`
	Repo            string   `json:"repo,omitempty"`
	Version         string   `json:"version,omitempty"`
	ValueFiles      []string `json:"valueFiles,omitempty"`
	PatchFiles      []string `json:"patchFiles,omitempty"`
	WatchNamespaces []string `json:"watchNamespaces,omitempty"`
	ReuseValues     bool     `json:"reuseValues,omitempty"`
	ResetValues     bool     `json:"resetValues,omitempty"`
	Regenerate      []string `json:"regenerate,omitempty"`
}

// Settings are the choices that shaped the plan.
type Settings struct {
	Adopt       bool          `json:"adopt,omitempty"`
	NoWait      bool          `json:"noWait,omitempty"`
	NoHooks     bool          `json:"noHooks,omitempty"`
	Scope       string        `json:"scope,omitempty"`
	Instances   string        `json:"instances,omitempty"`
	KeepVolumes bool          `json:"keepVolumes,omitempty"`
	Allow       []plan.Permit `json:"allow,omitempty"`
	BackupDir   string        `json:"backupDir,omitempty"`
}

// Write saves a plan. Only its owner can read a file that is new.
func Write(path string, f File) error {
	f.Format = format
	return write(path, f, f.Bundle)
}

func write(path string, content any, pins ...Pin) error {
	if slices.ContainsFunc(pins, func(pin Pin) bool { return len(pin.Seals) == 0 }) {
		return errors.New("save the plan: the digest of its bundle is not sealed")
	}
	data, err := json.MarshalIndent(content, "", "  ")
	if err == nil {
		err = os.WriteFile(path, append(data, '\n'), 0o600)
	}
	if err != nil {
		return fmt.Errorf("save the plan: %w", err)
	}
	return nil
}

// Read opens a saved plan.
func Read(path string) (f File, err error) {
	data, err := readText(path)
	if err != nil {
		return f, fmt.Errorf("read the saved plan: %w", err)
	}
	err = json.Unmarshal(data, &f)
	incomplete := f.Format < 1 || f.Plan == nil || f.Bundle.Digest == ""
	switch {
	case f.Format > format:
		return f, fmt.Errorf("%s has the format %d, and this version of Dunnage reads up to %d", path, f.Format, format)
	case err == nil && incomplete:
		err = errors.New("it lacks the plan or its pins")
	}
	if err != nil {
		return f, fmt.Errorf("%s is not a file from 'dunnage plan --out': %w", path, err)
	}
	if f.Format == 1 {
		migrateFormat1(&f)
	}
	return f, nil
}

func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	var data []byte
	info, err := file.Stat()
	if err == nil && info.Size() <= maxBytes { // A pipe has no size.
		data, err = io.ReadAll(io.LimitReader(file, maxBytes+1))
	}
	switch {
	case err != nil:
		return nil, err
	case info.Size() > maxBytes || len(data) > maxBytes:
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxBytes>>20)
	}
	return fileio.Text(data), nil
}
