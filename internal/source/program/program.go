// Package program runs the two programs that a user may bring to a load: a post-renderer, and sops. No source can name one.
package program

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"dunnage.dev/dunnage/internal/source/limit"
)

// maxMessage bounds how much of a program's standard error is kept.
const maxMessage = 16 << 10

// Run gives input to a command, without a shell, and returns what it prints. env is added to this process's environment.
// If the command fails, the error has its standard error, which may quote the input.
func Run(ctx context.Context, command []string, input []byte, env ...string) ([]byte, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	output, message := &capped{room: limit.SourceBytes, whenFull: stop}, &capped{room: maxMessage, whenFull: func() {}}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = bytes.NewReader(input), output, message, append(os.Environ(), env...)
	cmd.WaitDelay = 5 * time.Second // A child of the program, such as gpg-agent, may keep the pipes open.
	err := cmd.Run()
	if output.room < 0 {
		return nil, fmt.Errorf("it prints more than the limit of %d MiB", limit.SourceBytes>>20)
	}
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, message.data)
	}
	return output.data, nil
}

// capped keeps what is written to it, until it has no more room.
type capped struct {
	data     []byte
	room     int
	whenFull func()
}

func (c *capped) Write(p []byte) (int, error) {
	c.room -= len(p)
	if c.room < 0 {
		c.whenFull()
	} else {
		c.data = append(c.data, p...)
	}
	return len(p), nil
}
