package console

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strings"
)

// MinToken is the length of the shortest token.
const MinToken = 16

const (
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	maxSignIn = 4 << 10
)

// NewToken generates a random token.
func NewToken() string { return rand.Text() }

// IsLoopback reports whether only this machine can reach an address of the form HOST:PORT.
func IsLoopback(address string) (bool, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return false, fmt.Errorf("%q is not of the form HOST:PORT", address)
	}
	ip, _ := netip.ParseAddr(host) // A host name gives the zero address, which is not loopback.
	return ip.IsLoopback() || strings.EqualFold(host, "localhost"), nil
}

func same(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}

// secure sets the security headers, and refuses what another site sends. No page may be cached, since it is one user's view.
func secure(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer",
			"Cross-Origin-Resource-Policy": "same-origin", "Cross-Origin-Opener-Policy": "same-origin", "Cache-Control": "no-store",
		} {
			w.Header().Set(name, value)
		}
		fromAnotherSite := strings.HasSuffix(r.Header.Get("Sec-Fetch-Site"), "-site") // "same-site" or "cross-site".
		if fromAnotherSite && r.Header.Get("Sec-Fetch-Dest") != "document" {
			http.Error(w, "Another site may link to this console, but may not embed or call it.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// guard requires the console's own token of each request.
func (c *console) guard(next http.Handler) http.Handler {
	// Browsers send a cookie to every port of a host. So the cookie is not the token itself, and its name is unique to this console.
	session := &http.Cookie{Name: "dunnage-" + rand.Text()[:8], Value: rand.Text(), Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		bearer, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		cookie, _ := r.Cookie(session.Name)
		hasSession := cookie != nil && same(cookie.Value, session.Value)
		offersToken := r.Method == http.MethodPost || r.URL.Query().Has("token")
		switch {
		case offersToken && !isAPI(r):
			c.signIn(w, r, session)
		case same(bearer, c.Token), same(r.URL.Query().Get("token"), c.Token), hasSession, isAsset(r):
			next.ServeHTTP(w, r)
		default:
			c.askForToken(w, r, "")
		}
	})
}

// isAsset reports whether a request is for a static file. The sign-in page needs those, so they are served without a token.
func isAsset(r *http.Request) bool {
	file, err := fs.Stat(assets, strings.TrimPrefix(r.URL.EscapedPath(), "/"))
	return err == nil && !file.IsDir()
}

// signIn exchanges the token for a session cookie, and redirects to the same URL without the token.
func (c *console) signIn(w http.ResponseWriter, r *http.Request, session *http.Cookie) {
	r.Body = http.MaxBytesReader(w, r.Body, maxSignIn)
	if !same(strings.TrimSpace(r.FormValue("token")), c.Token) {
		c.askForToken(w, r, "That is not the token.")
		return
	}
	http.SetCookie(w, session)
	http.Redirect(w, r, withoutToken(r), http.StatusSeeOther)
}

func withoutToken(r *http.Request) string {
	query := r.URL.Query()
	query.Del("token")
	return (&url.URL{Path: path.Clean("/" + r.URL.Path), RawQuery: query.Encode()}).String()
}

func (c *console) askForToken(w http.ResponseWriter, r *http.Request, mistake string) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	if isAPI(r) {
		writeJSON(w, http.StatusUnauthorized, failure{"send the console's token in the header 'Authorization: Bearer TOKEN'"})
		return
	}
	writePage(w, http.StatusUnauthorized, c.pages["token"], page{Data: struct{ Action, Mistake string }{withoutToken(r), mistake}})
}
