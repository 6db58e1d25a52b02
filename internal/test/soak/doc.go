// Package soak has only tests. They take releases through their lifecycles on
// the real API server, behind a proxy that kills runs and injects faults, and
// compare what is stored with what undisturbed runs leave. See docs/explanation/faults.md.
package soak
