package health

import (
	"slices"
	"strings"
	"unicode"
)

// tone is what a phase, a condition's type or a reason says about an object. The tones are in order of weight.
type tone int

const (
	neutral tone = iota
	good
	busy
	// doubtful is trouble unless something else shows work under way. A Secret that is not found may be about to be issued.
	doubtful
	idle
	bad
)

// maxWords bounds what is read of a message, which may contain a whole log.
const maxWords = 40

// wordsOf splits CamelCase, snake_case or a sentence into words in lower case.
func wordsOf(text string) (words []string) {
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) }) {
		letters, start := []rune(field), 0
		for i := 1; i < len(letters); i++ {
			endsAcronym := i+1 < len(letters) && unicode.IsLower(letters[i+1])
			isBoundary := unicode.IsLower(letters[i-1]) || endsAcronym
			if unicode.IsUpper(letters[i]) && isBoundary {
				words, start = append(words, strings.ToLower(string(letters[start:i]))), i
			}
		}
		words = append(words, strings.ToLower(string(letters[start:])))
		if len(words) >= maxWords {
			break
		}
	}
	return words
}

func lastWordOf(text string) string {
	words := wordsOf(text)
	if len(words) == 0 {
		return ""
	}
	return words[len(words)-1]
}

func isOneOf(word string, choices ...string) bool { return slices.Contains(choices, word) }

func mentions(text string, choices ...string) bool {
	return slices.ContainsFunc(wordsOf(text), func(word string) bool { return isOneOf(word, choices...) })
}

// toneOf reads a text such as ReconcileSuccess, WaitingForPodsReady or "Cluster in healthy state".
// The weightiest word decides, except that work which has ended well, as in ScalingSucceeded, is good.
func toneOf(text string) tone {
	words := wordsOf(text)
	overall, negated, waits := neutral, false, false
	for i, word := range words {
		current := toneOfWord(word)
		if word == "date" && i > 0 {
			current = toneOfWord(strings.Join(words[max(0, i-2):i+1], ""))
		}
		switch {
		case isOneOf(word, "no", "not", "non", "without"):
			negated = true
			continue
		case negated && current == neutral && i < len(words)-1:
			continue // In NoReplicasAvailable the negation belongs to the last word.
		case negated:
			current, negated = negate(word, current), false
			waits = waits || current == busy
		}
		waits = waits || saysWait(word)
		endsWork := current == good && overall == busy && !waits
		if current > overall || endsWork {
			overall = current
		}
	}
	return overall
}

// negate returns the tone of a word that follows "no" or "not".
func negate(word string, plain tone) tone {
	switch {
	case isOneOf(word, "valid", "compliant", "accepted", "admitted", "allowed", "permitted", "supported", "authorized", "satisfiable"):
		return bad
	case isOneOf(word, "found", "exist", "exists", "matching", "healthy"):
		return doubtful
	case isOneOf(word, "required", "needed", "enabled", "requested", "applicable"):
		return idle
	case plain == good:
		return busy // NotReady: not yet.
	case plain == bad:
		return good // NoErrors.
	}
	return neutral
}

func saysWait(word string) bool {
	return isOneOf(word, "wait", "waiting", "awaiting", "pending", "progress", "inprogress", "partially", "partial", "yet", "being")
}

func toneOfWord(word string) tone {
	switch word {
	case "fail", "fails", "failed", "failing", "failure", "failures", "err", "error", "errors", "errored", "exception", "fatal",
		"invalid", "degraded", "unhealthy", "broken", "stalled", "stuck", "crash", "crashed", "crashing", "backoff", "rejected", "denied",
		"refused", "forbidden", "unauthorized", "unsupported", "unschedulable", "unreachable", "unrecoverable", "unable", "cannot",
		"unsuccessful", "exceeded", "timeout", "timed", "expired", "aborted", "conflict", "conflicted", "conflicts", "lost", "red",
		"critical", "terminal", "misconfigured", "malformed", "incompatible", "insufficient", "noncompliant", "bad", "faulted", "corrupted":
		return bad
	case "paused", "suspended", "hibernated", "hibernating", "stopped", "halted", "disabled":
		return idle
	case "missing", "unavailable", "warning", "warn", "cancelled", "canceled", "blocked", "disconnected", "offline", "orphan", "orphaned",
		"mismatch", "unresolved", "fallback", "inconclusive", "recoverable", "retry", "retrying":
		return doubtful
	case "new", "init", "queued", "submitted", "requested", "scheduled", "unready", "yellow", "outofdate", "outdated", "incomplete":
		return busy
	case "ready", "available", "healthy", "running", "active", "succeeded", "success", "successful", "successfully", "complete", "completed",
		"done", "finished", "ok", "green", "valid", "bound", "established", "deployed", "installed", "provisioned", "reconciled", "synced",
		"synchronized", "applied", "accepted", "admitted", "programmed", "resolved", "configured", "created", "initialized", "updated",
		"uptodate", "exists", "online", "operational", "connected", "compliant", "stable", "serving", "issued", "promoted", "passed",
		"approved", "attached", "enforced", "published", "expected", "satisfied", "verified", "normal":
		return good
	}
	if saysWait(word) || isActivity(word) {
		return busy
	}
	return neutral
}

// isActivity reports whether a word such as "upgrading" names work under way. Some words of that form name a thing, or a steady state.
func isActivity(word string) bool {
	const shortest = len("adding")
	return len(word) >= shortest && strings.HasSuffix(word, "ing") && !isOneOf(word,
		"alerting", "billing", "binding", "during", "eventing", "existing", "listening", "logging", "mapping", "matching", "messaging",
		"monitoring", "networking", "nothing", "peering", "polling", "replicating", "routing", "streaming", "string", "tracing", "watching")
}
