package planfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"dunnage.dev/dunnage/internal/command/stack"
)

const stackFormat = 1

// Stack is the file of 'dunnage stack plan --out'. Like File, it contains no object and no value of a chart.
type Stack struct {
	Format   int        `json:"dunnageStackPlan"`
	Cluster  Cluster    `json:"cluster"`
	Input    StackInput `json:"input"`
	Settings Settings   `json:"settings"`
	// Bundles has a pin for each release that is applied, by "namespace/name".
	Bundles map[string]Pin `json:"bundles"`
	Plan    *stack.Plan    `json:"plan"`
}

// StackInput says how to read the stack again, and which of its releases the plan is for.
type StackInput struct {
	File        string `json:"file"`
	Environment string `json:"environment,omitempty"`
	Name        string `json:"name,omitempty"`
	// Namespace is that of a release that names none.
	Namespace string   `json:"namespace"`
	Selectors []string `json:"selectors,omitempty"`
	Prune     bool     `json:"prune,omitempty"`
}

// WriteStack saves a stack's plan. Only its owner can read a file that is new.
func WriteStack(path string, f Stack) error {
	f.Format = stackFormat
	return write(path, f, slices.Collect(maps.Values(f.Bundles))...)
}

// ReadStack opens a stack's saved plan.
func ReadStack(path string) (f Stack, err error) {
	data, err := readText(path)
	if err != nil {
		return f, fmt.Errorf("read the saved plan: %w", err)
	}
	err = json.Unmarshal(data, &f)
	incomplete := f.Format < 1 || f.Plan == nil || f.Input.File == ""
	switch {
	case f.Format > stackFormat:
		return f, fmt.Errorf("%s has the format %d, and this version of Dunnage reads up to %d", path, f.Format, stackFormat)
	case err == nil && incomplete:
		err = errors.New("it lacks the stack or its plan")
	}
	if err != nil {
		return f, fmt.Errorf("%s is not a file from 'dunnage stack plan --out': %w", path, err)
	}
	return f, nil
}
