//go:build !nosandbox && unix

package manual

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// startSandbox is what examples/README.md has its reader do before a session.
const startSandbox = `
dunnage sandbox --write-kubeconfig sandbox.kubeconfig --run example.com/gadget-operator=examples/gadgets/program/operator.sh >sandbox.log 2>&1 &
trap "kill $!; wait" EXIT
until test -s sandbox.kubeconfig; do kill -0 $! || exit; sleep 0.2; done
export KUBECONFIG=$PWD/sandbox.kubeconfig
`

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	showsFailure = regexp.MustCompile(`(?mi)^error| is invalid: `)
	commandEnd   = regexp.MustCompile(`\n@@ exit (\d+)\n`)
)

// typed is a command of a page, and the lines of its output that the page shows.
type typed struct{ command, shown string }

// A command must fail if, and only if, its page shows an error. It must print the lines shown, in
// any order and among others; "..." stands for any text.
func TestTheSessionsOfTheManual(t *testing.T) {
	for _, program := range []string{"bash", "kubectl", "helm"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(err)
		}
	}
	sessions := map[string]string{"docs/tutorial.md": readWhole(t, "docs/tutorial.md")}
	// On these pages, each section starts from a new sandbox.
	for _, page := range []string{"README.md", "docs/guides/crd-problems.md"} {
		before := len(sessions)
		for section := range strings.SplitSeq(readWhole(t, page), "\n## ") {
			if consoleBlock.MatchString(section) {
				heading, _, _ := strings.Cut(section, "\n")
				sessions[page+"/"+heading] = section
			}
		}
		if len(sessions) == before {
			t.Errorf("%s has no session", page)
		}
	}
	for name, text := range sessions {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			checkSession(t, sessionOf(t, text))
		})
	}
}

func checkSession(t *testing.T, session []typed) {
	out := runSession(t, session)
	outputs, codes := commandEnd.Split(out, -1), commandEnd.FindAllStringSubmatch(out, -1)
	if len(codes) != len(session) {
		t.Fatalf("%d of %d commands ran:\n%s", len(codes), len(session), out)
	}
	for i, step := range session {
		t.Logf("$ %s\n%s", step.command, outputs[i])
		failed := codes[i][1] != "0"
		if failed != showsFailure.MatchString(step.shown) {
			t.Errorf("%s: exit code %s", step.command, codes[i][1])
		}
		for line := range strings.Lines(step.shown) {
			pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.Join(strings.Fields(line), " ")), `\.\.\.`, ".*")
			if !regexp.MustCompile(`(?m)^ *` + strings.ReplaceAll(pattern, " ", " +") + `$`).MatchString(outputs[i]) {
				t.Errorf("%s does not print: %s", step.command, line)
			}
		}
	}
}

func sessionOf(t *testing.T, text string) (session []typed) {
	for _, block := range consoleBlock.FindAllStringSubmatch(text, -1) {
		for line := range strings.Lines(block[1]) {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				session = append(session, typed{command: strings.TrimSpace(command)})
			} else if strings.TrimSpace(line) != "" {
				session[len(session)-1].shown += line
			}
		}
	}
	if len(session) == 0 {
		t.Fatal("the page has no commands")
	}
	return session
}

func runSession(t *testing.T, session []typed) string {
	dir := t.TempDir()
	if err := os.CopyFS(filepath.Join(dir, "examples"), os.DirFS("../../../examples")); err != nil {
		t.Fatal(err)
	}
	script := startSandbox
	for _, step := range session {
		script += fmt.Sprintf("%s\nprintf '\\n@@ exit %%d\\n' $?\n", step.command)
	}
	shell := exec.Command("bash", "-o", "pipefail", "-c", script)
	shell.Dir, shell.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
	out, _ := shell.CombinedOutput() // Each command's exit code is in the output.
	return string(out)
}
