package sandboxtest

import (
	"net/http"

	"k8s.io/client-go/rest"
)

// Interceptor sees each request of a client. It may answer the request itself, or pass it on to next.
type Interceptor func(request *http.Request, next http.RoundTripper) (*http.Response, error)

// Intercept returns a copy of a configuration whose requests all go through the interceptor.
func Intercept(config *rest.Config, interceptor Interceptor) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return intercepted{interceptor, next} })
	return config
}

type intercepted struct {
	interceptor Interceptor
	next        http.RoundTripper
}

func (t intercepted) RoundTrip(request *http.Request) (*http.Response, error) {
	return t.interceptor(request, t.next)
}
