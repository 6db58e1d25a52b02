package report

import (
	"cmp"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

// wording is how an action reads before, during and after its step.
type wording struct {
	sign              string
	todo, doing, done string
}

func words(a plan.Action) wording {
	switch a {
	case plan.Create:
		return wording{"+", "create", "creating", "created"}
	case plan.Update:
		return wording{"~", "update", "updating", "updated"}
	case plan.Adopt:
		return wording{"~", "adopt", "adopting", "adopted"}
	case plan.Recreate:
		return wording{"!", "recreate", "recreating", "recreated"}
	case plan.RunHook:
		return wording{">", "run", "running", "ran"}
	case plan.Delete:
		return wording{"-", "delete", "deleting", "deleted"}
	case plan.Orphan:
		return wording{"-", "orphan", "orphaning", "orphaned"}
	case plan.Restore:
		return wording{"~", "restore", "restoring", "restored"}
	case plan.Repair:
		return wording{"~", "repair", "repairing", "repaired"}
	case plan.Forget:
		return wording{"=", "leave running", "forgetting", "forgot"}
	case plan.Backup:
		return wording{">", "back up", "backing up", "backed up"}
	case plan.Exempt:
		return wording{"~", "exempt", "exempting", "exempted"}
	case plan.Claim:
		return wording{"=", "use as it is", "claiming", "claimed"}
	case plan.Unclaim:
		return wording{"=", "leave in the cluster", "leaving", "left"}
	case plan.Widen:
		return wording{"~", "widen", "widening", "widened"}
	case plan.MoveStorage:
		return wording{"~", "move storage", "moving storage", "moved storage"}
	case plan.Repoint:
		return wording{"~", "repoint", "repointing", "repointed"}
	case plan.Migrate:
		return wording{"~", "migrate", "migrating", "migrated"}
	case plan.Narrow:
		return wording{"~", "narrow", "narrowing", "narrowed"}
	case plan.Detach:
		return wording{"~", "detach", "detaching", "detached"}
	case plan.Wait:
		return wording{" ", "wait for", "waiting for", "ready"}
	default:
		return wording{"~", string(a), string(a), string(a)}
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
