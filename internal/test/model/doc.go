// Package model has only tests. They try the promise of no silent loss on seeded random releases, with
// random owner references, other writers and failures. docs/explanation/faults.md has the method.
package model
