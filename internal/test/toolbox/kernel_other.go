//go:build !linux

package toolbox

func kernelStep(_, _, _ string) (any, error) { return nil, nil }
