package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

const token = "0123456789abcdef-token"

func TestWhichAddressesAreLoopback(t *testing.T) {
	for address, want := range map[string]bool{
		"127.0.0.1:80": true, "127.8.0.1:0": true, "[::1]:80": true, "localhost:80": true,
		":80": false, "0.0.0.0:80": false, "[::]:80": false, "192.0.2.1:80": false, "localhost.example.com:80": false,
	} {
		if got, err := IsLoopback(address); got != want || err != nil {
			t.Errorf("%s: %t, %v", address, got, err)
		}
	}
}

func TestThereIsNoConsoleWithoutAToken(t *testing.T) {
	for _, token := range []string{"", "short"} {
		if _, err := New(t.Context(), sandboxtest.Config(t), Options{Token: token}); err == nil {
			t.Errorf("the token %q was taken", token)
		}
	}
}

// asker calls a console's handler, with no network.
func asker(t *testing.T, options Options) func(method, url string, headers ...string) *httptest.ResponseRecorder {
	handler, err := New(t.Context(), sandboxtest.Config(t), options)
	if err != nil {
		t.Fatal(err)
	}
	return func(method, url string, headers ...string) *httptest.ResponseRecorder {
		request, response := httptest.NewRequest(method, url, nil), httptest.NewRecorder()
		for i := 0; i < len(headers); i += 2 {
			request.Header.Set(headers[i], headers[i+1])
		}
		handler.ServeHTTP(response, request)
		if policy := response.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", url, policy)
		}
		return response
	}
}

func TestWhoIsServedAndWhatIsRefused(t *testing.T) {
	guarded := asker(t, Options{Token: token})
	open := func(method, url string, headers ...string) *httptest.ResponseRecorder {
		return guarded(method, url, append(headers, "Authorization", "Bearer "+token)...)
	}
	const local, named = "http://localhost:8484", "http://console.example.com"
	for name, c := range map[string]struct {
		response *httptest.ResponseRecorder
		status   int
	}{
		"localhost":               {open("GET", local+"/releases"), 200},
		"IPv6 loopback":           {open("GET", "http://[::1]:1/releases"), 200},
		"the token in the URL":    {guarded("GET", local+"/api/v1/releases?token="+token), 200},
		"a wrong one for the API": {guarded("GET", local+"/api/v1/releases?token=guess"), 401},
		"another site's request":  {open("GET", local+"/releases", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "image"), 403},
		"another site's link":     {open("GET", local+"/releases", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"), 200},
		"POST":                    {open("POST", local+"/api/v1/releases"), 405},
		"DELETE":                  {open("DELETE", local+"/objects/Namespace/default"), 405},
		"a template":              {open("GET", local+"/assets/..%2fpages%2ftoken.html"), 404},
		"no release":              {open("GET", local+"/api/v1/releases/default/none"), 404},
		"no object":               {open("GET", local+"/api/v1/objects/Pod/default/none"), 404},
		"no such kind":            {open("GET", local+"/api/v1/objects/None.example.com/none"), 404},
		"page 0":                  {open("GET", local+"/api/v1/apis/Pod?page=0"), 400},
		"a huge page":             {open("GET", local+"/apis/Pod?page=99999999999999999999"), 400},
		"a path as a namespace":   {open("GET", local+"/apis/Pod?namespace=../secrets"), 400},
		"a path as a name":        {open("GET", local+"/objects/Pod/default/x%2Flog"), 400},
		"a long search":           {open("GET", local+"/apis/Pod?q="+strings.Repeat("x", 300)), 400},
		"no token":                {guarded("GET", local+"/api/v1/releases"), 401},
		"no token, for a stream":  {guarded("GET", named+"/releases", "Accept", "text/event-stream"), 401},
		"no token, for a style":   {guarded("GET", named+"/assets/console.css"), 200},
		"no token, below assets":  {guarded("GET", named+"/assets/a/b"), 401},
		"no token, out of assets": {guarded("GET", named+"/assets/%2e%2e/releases"), 401},
		"no token, like an asset": {guarded("GET", named+"/assets%2fconsole.css"), 401},
		"a wrong token":           {guarded("GET", named+"/releases", "Authorization", "Bearer "+token[1:]), 401},
		"a wrong one in the URL":  {guarded("GET", named+"/releases?token="), 401},
		"the token":               {guarded("GET", named+"/api/v1/releases", "Authorization", "Bearer "+token), 200},
		"the token, with a write": {guarded("POST", named+"/api/v1/releases", "Authorization", "Bearer "+token), 405},
	} {
		if c.response.Code != c.status {
			t.Errorf("%s: status %d, want %d: %.200s", name, c.response.Code, c.status, c.response.Body)
		}
	}
}

func TestTheTokenLeavesTheAddress(t *testing.T) {
	ask := asker(t, Options{Token: token})
	response := ask("GET", "http://console.example.com//example.org/x?q=a&token="+token)
	cookie, err := http.ParseSetCookie(response.Header().Get("Set-Cookie"))
	if to := response.Header().Get("Location"); err != nil || to != "/example.org/x?q=a" || !cookie.HttpOnly || strings.Contains(cookie.String(), token) {
		t.Fatalf("sent to %q with the cookie %v: %v", to, cookie, err)
	}
	for value, status := range map[string]int{cookie.Value: 200, "guess": 401} {
		if got := ask("GET", "http://console.example.com/releases", "Cookie", cookie.Name+"="+value).Code; got != status {
			t.Errorf("with the cookie %s: status %d, want %d", value, got, status)
		}
	}
}
