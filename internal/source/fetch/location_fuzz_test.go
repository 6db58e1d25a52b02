package fetch

import (
	"net/url"
	"strings"
	"testing"
)

func FuzzLocation(f *testing.F) {
	for _, location := range []string{
		"https://example.com/org/repo.git//config?ref=v1", "git::https://example.com/org/_git/repo/a.yaml", "git@example.com:org/repo/config",
		"ssh://git@example.com:2222/org/repo", "oci://example.com/a:1", "file:///srv/repo//a", "github.com/org/repo", "a.yaml", "-", "https://",
	} {
		f.Add(location)
	}
	f.Fuzz(func(t *testing.T, location string) {
		if !IsRemote(location) {
			if Redact(location) != location {
				t.Fatalf("the path became %q", Redact(location))
			}
			return
		}
		if !IsRemote(Redact(location)) {
			t.Fatalf("without its login it is %q, a path", Redact(location))
		}
		_ = isGit(location)
		remote, sub, _, err := repository(location)
		if err != nil {
			return
		}
		if strings.Contains(remote+sub, "?") || strings.Trim(sub, "/") != sub {
			t.Fatalf("got the repository %q and the folder %q", remote, sub)
		}
		// What keeps a download from reading the disk looks at the location, and git at the remote.
		if IsOnDisk(remote) != IsOnDisk(location) {
			t.Fatalf("got the repository %q", remote)
		}
	})
}

func FuzzRedact(f *testing.F) {
	f.Add(uint8(0), "user", "", "/org/repo.git//a?ref=v1")
	f.Add(uint8(1), "a@example.com", "p@ss/w?rd#", "/a.yaml")
	f.Fuzz(func(t *testing.T, scheme uint8, user, password, rest string) {
		const secret = "hunter2"
		schemes := []string{"https", "HTTP", "git::https", "ssh", "oci"}
		if strings.Contains(rest, secret) {
			t.Skip()
		}
		start := schemes[int(scheme)%len(schemes)] + "://"
		path, query, _ := strings.Cut(rest, "?")
		for _, location := range []string{
			start + url.UserPassword(user, password+secret).String() + "@example.com/" + rest,
			start + "example.com/" + path + "?token=" + secret + "&" + query,
		} {
			if got := Redact(location); strings.Contains(got, secret) {
				t.Fatalf("%q became %q", location, got)
			}
		}
	})
}
