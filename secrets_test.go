package dunnage_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"dunnage.dev/dunnage/plan"
)

func TestAFailureThatQuotesASecretShowsItOnlyOnRequestAndNeverStoresIt(t *testing.T) {
	for _, show := range []bool{false, true} {
		t.Run(strconv.FormatBool(show), func(t *testing.T) {
			s := newScene(t)
			s.apply(s.secretWith("login", "walrus-one"), s.settings("args", "-k walrus-one"), s.settings("other", "1"))
			var shown []any
			s.options.ShowSecrets = show
			s.options.OnEvent = func(e plan.Event) { shown = append(shown, e, e.Plan) }
			// The history cuts a message at 300 characters, which is inside the second quotation.
			refusal := "no " + url.QueryEscape("walrus/two") + strings.Repeat(" ", 277) + "walrus/two"
			s.failWith(apierrors.NewBadRequest(refusal), func(r *http.Request) bool {
				return isWrite(r) && strings.HasSuffix(r.URL.Path, "/configmaps/new")
			})
			last := annotated(s.settings("new", "1"), "argocd.argoproj.io/sync-wave", "1")
			e := s.try(s.secretWith("login", "walrus/two"), s.settings("args", "-k walrus/two"), last).is(plan.WentBack)

			text, err := json.Marshal(append(shown, e.Result, e.err.Error()))
			s.check(err)
			if strings.Contains(string(text), "walrus") != show || !strings.Contains(string(text), "-k ") {
				t.Errorf("with ShowSecrets %t, the run shows %s", show, text)
			}
			history, err := s.client.History(t.Context(), s.release)
			s.check(err)
			if message := history[1].Message; strings.Contains(message, "wal") || !strings.Contains(message, "no (hidden)") {
				t.Errorf("with ShowSecrets %t, the history has %q", show, message)
			}
		})
	}
}
