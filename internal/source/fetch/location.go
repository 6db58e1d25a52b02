package fetch

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"strings"

	"dunnage.dev/dunnage/internal/source/archive"
	"dunnage.dev/dunnage/internal/source/folder"
)

const ociScheme = "oci://"

var (
	anyURL    = regexp.MustCompile(`[a-z]+://[^\s"]+`)
	hasScheme = regexp.MustCompile(`^(?i)(git::)?[a-z][a-z0-9+]+://`)
	// An address as scp writes it, or one on GitHub, which kustomize takes without a scheme.
	shortGit = regexp.MustCompile(`^(?i)(git::)?([a-z][a-z0-9_-]*@[^/:?]+[:/]|github\.com[:/])`)
	// Up to the last "@", since a password that was not escaped may contain anything.
	webUser   = regexp.MustCompile(`^(?i)((?:git::)?https?://)(?:[^/?]*|[^/:?]*:\d*[^/\d].*)@`)
	otherUser = regexp.MustCompile(`^(?i)((?:git::)?[a-z+]+://)[^/:]*:[^/]*@`)
	gitMarker = regexp.MustCompile(`\.git(/|$)|/_git/[^/]+`)
)

// IsRemote reports whether a location is a URL, by its spelling. A file that
// exists under the same name takes precedence.
func IsRemote(location string) bool {
	return hasScheme.MatchString(location) || shortGit.MatchString(location)
}

// IsOCI reports whether a location is in an OCI registry.
func IsOCI(location string) bool { return strings.HasPrefix(location, ociScheme) }

// IsOnDisk reports whether a location is a git repository on this machine.
func IsOnDisk(location string) bool {
	return strings.HasPrefix(strings.TrimPrefix(strings.ToLower(location), "git::"), "file:")
}

// Redact returns a location without its user, its password, and the parts of
// its query that may be tokens.
func Redact(location string) string {
	if !IsRemote(location) {
		return location
	}
	location = otherUser.ReplaceAllString(webUser.ReplaceAllString(location, "$1"), "$1")
	base, query, _ := strings.Cut(location, "?")
	if ref := refOf(query); ref != "" {
		return base + "?ref=" + ref
	}
	return base
}

func refOf(query string) string {
	values, _ := url.ParseQuery(query) // What does not parse is not the ref.
	return cmp.Or(values.Get("ref"), values.Get("version"))
}

// address is a location in its parts.
type address struct {
	host  string // With the scheme and the user, up to and with the separator.
	path  string
	sub   string // What follows "//".
	query string
}

func parse(location string) address {
	var a address
	location, a.query, _ = strings.Cut(location, "?")
	if scheme := hasScheme.FindString(location); scheme != "" {
		end := strings.Index(location[len(scheme):]+"/", "/")
		a.host = location[:min(len(scheme)+end+1, len(location))]
	} else {
		a.host = shortGit.FindString(location)
	}
	a.path, a.sub, _ = strings.Cut(location[len(a.host):], "//")
	a.host = strings.TrimPrefix(a.host, "git::")
	return a
}

func (a address) isWeb() bool {
	host := strings.ToLower(a.host)
	return strings.HasPrefix(host, "https://") || strings.HasPrefix(host, "http://")
}

func (a address) namesFile() bool { return folder.IsManifest(a.path) || archive.Named(a.path) }

// isGit reports whether a location can only be a git repository.
func isGit(location string) bool {
	a := parse(location)
	if !a.isWeb() || strings.HasPrefix(location, "git::") || gitMarker.MatchString(a.path) {
		return true
	}
	if a.namesFile() {
		return false
	}
	// GitLab serves a single file at a URL that ends in "/raw?ref=BRANCH".
	namesRef := refOf(a.query) != "" && !strings.HasSuffix(a.path, "/raw")
	return a.sub != "" || namesRef
}

// repository splits a location in kustomize's spelling. Without "//", the
// repository ends at ".git", or else after the first two parts of the path.
func repository(location string) (remote, sub, ref string, err error) {
	a := parse(location)
	if a.sub == "" && !strings.HasSuffix(strings.TrimSuffix(location, "?"+a.query), "//") {
		if at := gitMarker.FindStringIndex(a.path); at != nil {
			a.path, a.sub = strings.TrimSuffix(a.path[:at[1]], "/"), a.path[at[1]:]
		} else if parts := strings.SplitN(a.path, "/", 3); len(parts) == 3 && !strings.HasPrefix(a.host, "file:") {
			a.path, a.sub = parts[0]+"/"+parts[1], parts[2]
		}
	}
	switch scheme, _, hasScheme := strings.Cut(strings.ToLower(a.host), "://"); {
	case !hasScheme && !strings.Contains(a.host, "@"):
		a.host = "https://github.com/"
	case !hasScheme:
		a.host = a.host[:len(a.host)-1] + ":"
	case !a.isWeb() && scheme != "ssh" && scheme != "file":
		err = errors.New("the scheme is none of https, http, oci, ssh and file")
	}
	return a.host + a.path, strings.Trim(a.sub, "/"), refOf(a.query), err
}
