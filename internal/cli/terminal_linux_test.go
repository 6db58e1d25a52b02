package cli_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"

	"dunnage.dev/dunnage/internal/cli/clitest"
)

// TestOnATerminal runs scripts that have these commands too:
//
//	tty [<FILE] PROGRAM ARG...   start a program on a pseudo-terminal of 100 by 30
//	expect PATTERN               wait for output, after that which was expected last
//	press TEXT                   type text, with the escapes of a Go string
//	ends N                       wait for this exit code; stdout is all that the terminal was sent
func TestOnATerminal(t *testing.T) {
	params := clitest.Scripts("testdata/terminal")
	params.Setup = func(env *testscript.Env) error {
		env.Values[terminalKey{}] = &pseudoTerminal{}
		env.Setenv("TERM", "xterm")
		return clitest.SetUp(env)
	}
	for name, do := range map[string]func(*pseudoTerminal, *testscript.TestScript, []string){
		"tty": (*pseudoTerminal).start, "expect": (*pseudoTerminal).expect, "press": (*pseudoTerminal).press, "ends": (*pseudoTerminal).ends,
	} {
		params.Cmds[name] = clitest.Plain(1, func(ts *testscript.TestScript, args []string) {
			do(ts.Value(terminalKey{}).(*pseudoTerminal), ts, args)
		})
	}
	testscript.Run(t, params)
}

type terminalKey struct{}

// patience is long enough for a loaded machine.
const patience = 2 * time.Minute

type pseudoTerminal struct {
	keyboard *os.File
	cmd      *exec.Cmd
	closed   chan struct{}
	seen     int

	mu     sync.Mutex
	screen []byte
}

func (p *pseudoTerminal) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.screen = append(p.screen, data...)
	return len(data), nil
}

func (p *pseudoTerminal) text() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return string(p.screen)
}

func openTerminal(ts *testscript.TestScript) (keyboard, device *os.File) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	ts.Check(err)
	fd := int(keyboard.Fd())
	ts.Check(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	ts.Check(unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: 100, Row: 30}))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	ts.Check(err)
	device, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	ts.Check(err)
	return keyboard, device
}

func (p *pseudoTerminal) start(ts *testscript.TestScript, args []string) {
	keyboard, device := openTerminal(ts)
	defer func() { _ = device.Close() }()
	var stdin io.Reader = device
	if file, ok := strings.CutPrefix(args[0], "<"); ok {
		stdin, args = strings.NewReader(ts.ReadFile(file)), args[1:]
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = ts.MkAbs("."), stdin, device, device
	for _, name := range []string{"PATH", "HOME", "TMPDIR", "KUBECONFIG", "TERM", "NO_COLOR"} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 2}
	ts.Check(cmd.Start())
	ts.Defer(func() {
		_ = cmd.Process.Kill()
		_ = keyboard.Close()
	})
	closed := make(chan struct{})
	p.keyboard, p.cmd, p.closed, p.seen, p.screen = keyboard, cmd, closed, 0, nil
	go func() {
		_, _ = io.Copy(p, keyboard) // It ends with an error when the program does.
		close(closed)
	}()
}

func (p *pseudoTerminal) expect(ts *testscript.TestScript, args []string) {
	pattern, err := regexp.Compile(args[0])
	ts.Check(err)
	deadline := time.After(patience)
	for last := false; ; {
		if at := pattern.FindStringIndex(p.text()[p.seen:]); at != nil {
			p.seen += at[1]
			return
		}
		if last {
			ts.Fatalf("no match in %q", p.text()[p.seen:])
		}
		select {
		case <-p.closed:
			last = true
		case <-deadline:
			last = true
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (p *pseudoTerminal) press(ts *testscript.TestScript, args []string) {
	text, err := strconv.Unquote(`"` + args[0] + `"`)
	ts.Check(err)
	_, err = p.keyboard.WriteString(text)
	ts.Check(err)
}

func (p *pseudoTerminal) ends(ts *testscript.TestScript, args []string) {
	select {
	case <-p.closed:
	case <-time.After(patience):
		ts.Fatalf("it still runs, after %q", p.text())
	}
	_, err := io.WriteString(ts.Stdout(), strings.ReplaceAll(p.text(), "\r\n", "\n"))
	ts.Check(err)
	clitest.WantExit(ts, args[0], p.cmd.Wait())
}
