package console

import (
	"net/http"
)

// refusal is the data of the page for a request that reaches no route.
type refusal struct {
	Status int
	Cause  string
}

// fail answers a request that reaches no route, as JSON or as a page that is not live.
func (t templates) fail(w http.ResponseWriter, r *http.Request, status int, cause string) {
	if isAPI(r) {
		writeJSON(w, status, failure{Error: cause})
		return
	}
	writePage(w, status, t["refusal"], page{Data: refusal{status, cause}})
}
