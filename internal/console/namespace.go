package console

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"dunnage.dev/dunnage/internal/console/read"
)

// chooseNamespace lets a user who may not read all namespaces name the one to show, with ?in=NAMESPACE.
// A cookie remembers the choice. Kubernetes has no request that lists the namespaces in which a user has permissions.
func (c *console) chooseNamespace(next http.Handler) http.Handler {
	// Browsers send a cookie to every port of a host, and a console that was started with another -n must not get this one.
	cookieName := "dunnage-instead-of-" + c.Namespace
	isValid := func(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		chosen, remembered := strings.ToLower(strings.TrimSpace(r.URL.Query().Get("in"))), ""
		if chosen != "" && !isValid(chosen) {
			c.pages.fail(w, r, http.StatusBadRequest, fmt.Sprintf("%.100q is not a valid namespace", chosen))
			return
		}
		if cookie, err := r.Cookie(cookieName); err == nil && isValid(cookie.Value) {
			remembered = cookie.Value
		}
		// A tab that reconnects its stream does not undo a later choice in another tab.
		if chosen != "" && !isAPI(r) && !isStream(r) {
			http.SetCookie(w, &http.Cookie{Name: cookieName, Value: chosen, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
		}
		next.ServeHTTP(w, r.WithContext(read.WithNamespace(r.Context(), cmp.Or(chosen, remembered, c.Namespace))))
	})
}
