package report

import (
	"cmp"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

// wording is how an action reads before and after its step.
type wording struct {
	sign       string
	todo, done string
}

func words(a plan.Action) wording {
	switch a {
	case plan.Create:
		return wording{"+", "create", "created"}
	case plan.Update:
		return wording{"~", "update", "updated"}
	case plan.Adopt:
		return wording{"~", "adopt", "adopted"}
	case plan.Recreate:
		return wording{"!", "recreate", "recreated"}
	case plan.RunHook:
		return wording{">", "run", "ran"}
	case plan.Delete:
		return wording{"-", "delete", "deleted"}
	case plan.Orphan:
		return wording{"-", "orphan", "orphaned"}
	case plan.Restore:
		return wording{"~", "restore", "restored"}
	case plan.Repair:
		return wording{"~", "repair", "repaired"}
	case plan.Forget:
		return wording{"=", "leave running", "forgot"}
	case plan.Backup:
		return wording{">", "back up", "backed up"}
	case plan.Exempt:
		return wording{"~", "exempt", "exempted"}
	case plan.Claim:
		return wording{"=", "use as it is", "claimed"}
	case plan.Unclaim:
		return wording{"=", "leave in the cluster", "left"}
	case plan.Widen:
		return wording{"~", "widen", "widened"}
	case plan.MoveStorage:
		return wording{"~", "move storage", "moved storage"}
	case plan.Repoint:
		return wording{"~", "repoint", "repointed"}
	case plan.Migrate:
		return wording{"~", "migrate", "migrated"}
	case plan.Narrow:
		return wording{"~", "narrow", "narrowed"}
	case plan.Detach:
		return wording{"~", "detach", "detached"}
	case plan.Wait:
		return wording{" ", "wait for", "ready"}
	default:
		return wording{"~", string(a), string(a)}
	}
}

func signTone(sign string) tone {
	switch sign {
	case "+":
		return green
	case "-", "!":
		return red
	case "~":
		return yellow
	case ">":
		return cyan
	default:
		return plain
	}
}

// subject names what a step works on: its title if it has one, and otherwise its object.
func subject(title string, ref bundle.Ref) string { return cmp.Or(title, name(ref)) }
