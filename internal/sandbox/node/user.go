package node

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/securitycontext"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/internal/sandbox/pull"
)

// user is whom a container runs as.
type user struct {
	uid, gid int
	home     string
}

// The fields of /etc/passwd. /etc/group has its name and ID in the same places.
const nameField, idField, groupField, homeField = 0, 2, 3, 5

// resolveUser prefers the security context to the image's USER, which may be a name, a number or USER:GROUP.
func resolveUser(image pull.Image, pod *corev1.Pod, container *corev1.Container) (user, error) {
	security := securitycontext.DetermineEffectiveSecurityContext(pod, container)
	name, group, _ := strings.Cut(image.User, ":")
	name = cmp.Or(name, "0")
	if security.RunAsUser != nil {
		name, group = strconv.FormatInt(*security.RunAsUser, 10), ""
	}
	if security.RunAsGroup != nil {
		group = strconv.FormatInt(*security.RunAsGroup, 10)
	}
	if ptr.Deref(security.RunAsNonRoot, false) {
		if uid, numeric := parseID(name); !numeric {
			return user{}, fmt.Errorf("container has runAsNonRoot and image has non-numeric user (%s), cannot verify user is non-root", name)
		} else if uid == 0 {
			return user{}, errors.New("container has runAsNonRoot and image will run as root")
		}
	}
	as := user{home: "/"}
	uid, account, err := lookUp(image.Root, "/etc/passwd", name)
	if err != nil {
		return user{}, err
	}
	if len(account) > homeField {
		group, as.home = cmp.Or(group, account[groupField]), account[homeField]
	}
	as.uid = uid
	as.gid, _, err = lookUp(image.Root, "/etc/group", cmp.Or(group, "0"))
	return as, err
}

// lookUp returns the ID of a user or group, and its line's fields. A number needs no line.
func lookUp(root, file, name string) (id int, fields []string, err error) {
	id, numeric := parseID(name)
	key := nameField
	if numeric {
		key = idField
	}
	for line := range strings.Lines(readInImage(root, file)) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) <= idField || fields[key] != name {
			continue
		}
		if id, ok := parseID(fields[idField]); ok {
			return id, fields, nil
		}
	}
	if !numeric {
		return 0, nil, fmt.Errorf("the image's %s has no entry %q", file, name)
	}
	return id, nil, nil
}

func parseID(text string) (id int, ok bool) {
	number, err := strconv.ParseUint(text, 10, 31)
	return int(number), err == nil
}

// fileInImage returns where a path of the image leads, and whether a regular file is there. A link cannot lead out of the image.
func fileInImage(root, name string) (path string, isFile bool) {
	path, err := securejoin.SecureJoin(root, name)
	if err != nil {
		return "", false
	}
	info, err := os.Lstat(path)
	return path, err == nil && info.Mode().IsRegular()
}

// readInImage returns the first megabyte of a file, or nothing.
func readInImage(root, name string) string {
	path, isFile := fileInImage(root, name)
	if !isFile {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	text, _ := io.ReadAll(io.LimitReader(file, 1<<20)) // What could not be read has no entry.
	return string(text)
}
