package runtime

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// request asks the keeper or a container's init for one thing, so one field is set.
type request struct {
	Network *Network // The keeper is to set up the Node.
	Pod     *PodSpec // The keeper is to add a Pod.
	Socket  int      // The keeper is to make a socket of this type.
	Init    *user    // The keeper is to start a container's init.
	Setup   *Spec    // The init is to build the container.
	Run     []string // The init is to start a process.
}

type user struct{ UID, GID int }

// reply answers a request. One that starts a process gets a second, when the process ends.
type reply struct {
	Error string
	Exit  Exit
}

// link carries messages and file descriptors between two processes.
//
// Each request has a link of its own for its replies. What the request made lives until that link is closed, which
// the kernel does for a process that is killed.
type link struct {
	conn    *net.UnixConn
	sending sync.Mutex
}

// newLink takes over one end of a pair of sockets.
func newLink(fd int) (*link, error) {
	file := os.NewFile(uintptr(fd), "link")
	defer func() { _ = file.Close() }()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return &link{conn: conn.(*net.UnixConn)}, nil
}

// newPair returns a link, and its other end for another process.
func newPair() (near *link, far *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	far = os.NewFile(uintptr(pair[1]), "link")
	if near, err = newLink(pair[0]); err != nil {
		return nil, nil, errors.Join(err, far.Close())
	}
	return near, far, nil
}

func (l *link) close() { _ = l.conn.Close() }

func (l *link) send(message any, fds ...int) error {
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(message); err != nil {
		return err
	}
	var control []byte
	if len(fds) > 0 {
		control = unix.UnixRights(fds...)
	}
	l.sending.Lock()
	defer l.sending.Unlock()
	if _, _, err := l.conn.WriteMsgUnix(binary.BigEndian.AppendUint32(nil, uint32(body.Len())), control, nil); err != nil {
		return err
	}
	_, err := body.WriteTo(l.conn)
	return err
}

func (l *link) receive(message any) (fds []int, err error) {
	const mostDescriptors = 4
	length, control := make([]byte, 4), make([]byte, unix.CmsgSpace(4*mostDescriptors))
	n, controlLength, _, _, err := l.conn.ReadMsgUnix(length, control)
	if err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(l.conn, length[n:]); err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlLength])
	if err == nil && len(messages) > 0 {
		fds, err = unix.ParseUnixRights(&messages[0])
	}
	if err != nil {
		return nil, err
	}
	body := make([]byte, binary.BigEndian.Uint32(length))
	if _, err = io.ReadFull(l.conn, body); err == nil {
		err = gob.NewDecoder(bytes.NewReader(body)).Decode(message)
	}
	if err != nil {
		closeAll(fds...)
		return nil, err
	}
	return fds, nil
}

// call sends a request and waits for its first reply. It returns the request's own link, and what came with the reply.
func (l *link) call(r request, files ...*os.File) (*link, []int, error) {
	own, far, err := newPair()
	if err != nil {
		return nil, nil, err
	}
	fds := []int{int(far.Fd())}
	for _, file := range files {
		fds = append(fds, int(file.Fd()))
	}
	var answer reply
	if err = errors.Join(l.send(r, fds...), far.Close()); err == nil {
		fds, err = own.receive(&answer)
	}
	switch {
	case err != nil:
		own.close()
		return nil, nil, fmt.Errorf("the namespaces have ended: %w", err)
	case answer.Error != "":
		own.close()
		return nil, nil, errors.New(answer.Error)
	}
	return own, fds, nil
}

// do is call for a request that makes nothing with a life of its own.
func (l *link) do(r request) ([]int, error) {
	own, fds, err := l.call(r)
	if err == nil {
		own.close()
	}
	return fds, err
}

// exit waits for the second reply. If the other side has ended, so has the process.
func (l *link) exit() Exit {
	var answer reply
	if _, err := l.receive(&answer); err != nil {
		return Exit{Code: Killed}
	}
	return answer.Exit
}

// serve handles requests side by side until the link is closed. A handler owns the descriptors that it is given, and
// sends the first reply itself unless it fails.
func (l *link) serve(handle func(r request, caller *link, fds []int) error) {
	for {
		var r request
		fds, err := l.receive(&r)
		if err != nil || len(fds) == 0 {
			return
		}
		go func() {
			caller, err := newLink(fds[0])
			if err != nil {
				closeAll(fds[1:]...)
				return
			}
			defer caller.close()
			if err := handle(r, caller, fds[1:]); err != nil {
				_ = caller.send(reply{Error: err.Error()}) // A caller that has gone needs no answer.
			}
		}()
	}
}

func closeAll(fds ...int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
