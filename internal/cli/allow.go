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
	// objectOptional is set if --allow may leave out the object. It then accepts the finding on every object that the
	// prompt shows.
	objectOptional bool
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
	// "--allow CODE=$UNSET" must be an error, and must not accept the finding on every object.
	needsObject := named || !p.objectOptional
	parts := strings.Split(object, "/")
	malformed := len(parts) > 3 || slices.Contains(parts, "")
	if needsObject && malformed {
		return fmt.Errorf("after %s=, want name, namespace/name, Kind/name or Kind/namespace/name", name)
	}
	p.given = append(p.given, plan.Permit{Code: plan.Code(name), Object: object})
	return nil
}

// checkNamed refuses a permit that names no object, for a run without a prompt.
func (p *permits) checkNamed() error {
	for _, permit := range p.given {
		if permit.Object == "" {
			return usagef("--allow %s names no object, which works only at a prompt; "+
				"write --allow %[1]s=OBJECT, as the finding's hint shows", permit.Code)
		}
	}
	return nil
}
