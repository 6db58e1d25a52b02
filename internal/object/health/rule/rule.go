// Package rule compiles and evaluates the CEL expressions by which a bundle says
// when an object is ready, or has failed.
package rule

import (
	"errors"
	"fmt"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apiserver/pkg/cel/environment"
)

const (
	// MaxLength bounds an expression, in bytes.
	MaxLength = 4096
	// MaxCost bounds one evaluation, in the API server's units. It is the server's limit for a CRD's validation rule.
	MaxCost = 1_000_000
)

// ErrNotYet marks an error that a later state of the object may not give, such as a missing field.
var ErrNotYet = errors.New("it cannot be evaluated yet")

// language is Kubernetes' dialect of CEL, with the object as self. It is slow to build, and never changes.
var language = sync.OnceValues(func() (*cel.Env, error) {
	base := environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion())
	return base.StoredExpressionsEnv().Extend(cel.Variable("self", cel.DynType))
})

// Rule is an expression that has compiled.
type Rule struct{ program cel.Program }

// Compile returns a rule, or says in one line why the text is not a valid rule.
func Compile(text string) (Rule, error) {
	if len(text) > MaxLength {
		return Rule{}, fmt.Errorf("the rule has %d bytes, and may have %d", len(text), MaxLength)
	}
	env, err := language()
	if err != nil {
		return Rule{}, err
	}
	ast, issues := env.Compile(text)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return Rule{}, fmt.Errorf("the rule does not compile, at %d:%d: %s", first.Location.Line(), first.Location.Column()+1, first.Message)
	}
	result := ast.OutputType()
	if !result.IsAssignableType(cel.BoolType) {
		return Rule{}, fmt.Errorf("the rule gives %s, and must give true or false", result)
	}
	program, err := env.Program(ast, cel.CostLimit(MaxCost))
	if err != nil {
		return Rule{}, fmt.Errorf("the rule does not compile: %w", err)
	}
	return Rule{program}, nil
}

// Evaluate reports whether the rule is true of an object.
func (r Rule) Evaluate(object map[string]any) (bool, error) {
	result, _, err := r.program.Eval(map[string]any{"self": object})
	if errors.As(err, &interpreter.EvalCancelledError{}) {
		return false, fmt.Errorf("it costs more than the limit of %d", MaxCost)
	}
	if err != nil {
		return false, fmt.Errorf("%w: %w", ErrNotYet, err)
	}
	isTrue, ok := result.Value().(bool)
	if !ok {
		return false, fmt.Errorf("it gives %s, and must give true or false", result.Type().TypeName())
	}
	return isTrue, nil
}
