package lifecycle_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func TestAFailureThatQuotesASecretShowsItOnlyOnRequestAndNeverStoresIt(t *testing.T) {
	for _, show := range []bool{false, true} {
		t.Run(strconv.FormatBool(show), func(t *testing.T) {
			s := e2e.NewScene(t)
			s.Apply(s.SecretWith("login", "walrus-one"), s.Settings("args", "-k walrus-one"), s.Settings("other", "1"))
			var shown []any
			s.Options.ShowSecrets = show
			s.Options.OnEvent = func(e plan.Event) { shown = append(shown, e, e.Plan) }
			// The history cuts a message at 300 characters, which is inside the second quotation.
			refusal := "no " + url.QueryEscape("walrus/two") + strings.Repeat(" ", 277) + "walrus/two"
			s.FailWith(apierrors.NewBadRequest(refusal), func(r *http.Request) bool {
				return e2e.IsWrite(r) && strings.HasSuffix(r.URL.Path, "/configmaps/new")
			})
			last := e2e.Annotated(s.Settings("new", "1"), "argocd.argoproj.io/sync-wave", "1")
			e := s.Try(s.SecretWith("login", "walrus/two"), s.Settings("args", "-k walrus/two"), last).Is(plan.WentBack)

			text, err := json.Marshal(append(shown, e.Result, e.Err.Error()))
			s.Check(err)
			if strings.Contains(string(text), "walrus") != show || !strings.Contains(string(text), "-k ") {
				t.Errorf("with ShowSecrets %t, the run shows %s", show, text)
			}
			history, err := s.Client.History(t.Context(), s.Release)
			s.Check(err)
			if message := history[1].Message; strings.Contains(message, "wal") || !strings.Contains(message, "no (hidden)") {
				t.Errorf("with ShowSecrets %t, the history has %q", show, message)
			}
		})
	}
}
