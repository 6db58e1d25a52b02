package source_test

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/crypto/ssh/knownhosts"

	"dunnage.dev/dunnage/internal/source/remotetest"
	"dunnage.dev/dunnage/source"
)

func TestGitOverSSH(t *testing.T) {
	inFolder(t, "-- org/repo/deploy/a.yaml --\n"+configMap("a"))
	remotetest.Commit(t, "org/repo", "")
	dir, err := os.Getwd()
	must(t, err)
	host, _ := remotetest.SSHKey(t)
	user, userFile := remotetest.SSHKey(t)
	address := remotetest.SSH(t, dir, host, user.PublicKey())
	location := "ssh://git@" + address + "/org/repo//deploy"
	t.Setenv("SSH_KNOWN_HOSTS", filepath.Join(dir, "known_hosts"))

	write(t, "known_hosts", "")
	refused(t, "key is unknown", source.Options{}, location)
	write(t, "known_hosts", knownhosts.Line([]string{address}, host.PublicKey()))
	refused(t, "unable to authenticate", source.Options{}, location)
	write(t, ".config/.ssh/id_ed25519", userFile)
	equal(t, names(load(t, source.Options{}, location)), "a")
}
