package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage/plan"
)

// permits is the flag --allow.
type permits struct {
	given []plan.Permit
	// codes are the findings that the command can accept.
	codes []plan.Code
	// bare is set where a permit may name no object, and so cover all that a prompt shows.
	bare bool
}

func (p *permits) bind(cmd *cobra.Command, codes ...plan.Code) {
	p.codes = codes
	cmd.Flags().Var(p, "allow", "accept one finding on one object; repeatable; CODE is "+p.choices())
}

func (p *permits) choices() string {
	names := make([]string, len(p.codes))
	for i, c := range p.codes {
		names[i] = string(c)
	}
	return oneOf(names)
}

func (p *permits) String() string { return "" }
func (p *permits) Type() string   { return "CODE=OBJECT" }

func (p *permits) Set(value string) error {
	name, object, named := strings.Cut(value, "=")
	if !slices.Contains(p.codes, plan.Code(name)) {
		return fmt.Errorf("this command can allow only %s", p.choices())
	}
	// An unset shell variable must not turn one object into all of them.
	if parts := strings.Split(object, "/"); (named || !p.bare) && (len(parts) > 3 || slices.Contains(parts, "")) {
		return fmt.Errorf("after %s=, want name, namespace/name, Kind/name or Kind/namespace/name", name)
	}
	p.given = append(p.given, plan.Permit{Code: plan.Code(name), Object: object})
	return nil
}

// checkNamed refuses a permit that names no object, for a run without a prompt.
func (p *permits) checkNamed() error {
	for _, permit := range p.given {
		if permit.Object == "" {
			return usagef("--allow %s names no object, which works only at a prompt; write --allow %[1]s=OBJECT, as the finding's hint shows", permit.Code)
		}
	}
	return nil
}
