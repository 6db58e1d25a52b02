package console

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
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

// ErrNeedsToken means that other machines could reach an address.
var ErrNeedsToken = errors.New("is not a loopback address, and so needs a token")

// CheckAddress reports whether a console may listen on an address.
func CheckAddress(address, token string) error {
	host, _, err := net.SplitHostPort(address)
	switch {
	case err != nil:
		return fmt.Errorf("%q is not of the form HOST:PORT", address)
	case token != "" && len(token) < MinToken:
		return fmt.Errorf("the token is shorter than %d characters", MinToken)
	case token == "" && !isLoopback(host):
		return fmt.Errorf("%s %w", address, ErrNeedsToken)
	}
	return nil
}

// isLoopback resolves no name, since an attacker's may be made to point here.
func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

func same(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}

// guard decides who is served, and tells browsers what a page may do.
func (c *console) guard(next http.Handler) http.Handler {
	// A cookie goes to every port of a host, so it is not the token, and its name is this console's own.
	session := &http.Cookie{Name: "dunnage-" + rand.Text()[:8], Value: rand.Text(), Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer",
			"Cross-Origin-Resource-Policy": "same-origin", "Cross-Origin-Opener-Policy": "same-origin", "Cache-Control": "no-store",
		} {
			w.Header().Set(name, value)
		}
		bearer, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		cookie, _ := r.Cookie(session.Name)
		switch site := r.Header.Get("Sec-Fetch-Site"); {
		case c.Token == "" && !isLoopback((&url.URL{Host: r.Host}).Hostname()):
			http.Error(w, "This console answers only to localhost and loopback addresses. To reach it by another name, give it a token.", http.StatusForbidden)
		case strings.HasSuffix(site, "-site") && r.Header.Get("Sec-Fetch-Dest") != "document":
			http.Error(w, "Another site may link to this console, and no more.", http.StatusForbidden)
		case c.Token != "" && (r.Method == http.MethodPost && !isAPI(r) || r.URL.Query().Has("token")):
			c.signIn(w, r, session)
		case c.Token == "", same(bearer, c.Token), cookie != nil && same(cookie.Value, session.Value), isAsset(r):
			next.ServeHTTP(w, r)
		default:
			c.askForToken(w, r, "")
		}
	})
}

// isAsset reports whether a request is for a file that the token's own page needs. Any other address would get a page.
func isAsset(r *http.Request) bool {
	file, err := fs.Stat(assets, strings.TrimPrefix(r.URL.EscapedPath(), "/"))
	return err == nil && !file.IsDir()
}

// signIn trades the token for a cookie, and takes it out of the address.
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
		writeJSON(w, http.StatusUnauthorized, failure{"send the console's token in the header Authorization, after Bearer"})
		return
	}
	writePage(w, http.StatusUnauthorized, c.pages["token"], page{Data: struct{ Action, Mistake string }{withoutToken(r), mistake}})
}
