package helm

import (
	"encoding/base64"
	"slices"
	"testing"

	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/target"
)

func TestWhatAChartCopiesOutOfASecretIsNoted(t *testing.T) {
	t.Parallel()
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	for name, tc := range map[string]struct {
		secret, rendered string
		want             []string
	}{
		"the whole":           {"ledger:tulip-fields", "login ledger:tulip-fields", []string{"ledger:tulip-fields"}},
		"a field of YAML":     {"db:\n  phrase: 'tulip: fields'\n  unused: marigold", "phrase tulip: fields", []string{"tulip: fields"}},
		"a variable":          {"A=marigold\nB=tulip/fields=\n", "use tulip/fields=", []string{"tulip/fields="}},
		"a part of a URL":     {"amqp://ledger:tulip-fields@broker", "-p tulip-fields", []string{"tulip-fields"}},
		"encoded with a name": {"tulip-fields", "Basic " + encode("me:tulip-fields"), []string{"tulip-fields"}},
		"the chart's own":     {"phrase: marigold\nregion: eastern", "phrase eastern", nil},
	} {
		r := &Release{
			chart: &Chart{files: []folder.File{{Data: []byte("phrase {{ .Values.region }}")}}}, values: Values{"region": "eastern"},
			target: &target.Target{}, next: memo{Input: "new"},
		}
		r.noteLookedUp(&rendering{notes: tc.rendered, secrets: []foundSecret{{values: []string{encode(tc.secret)}}}})
		if !slices.EqualFunc(r.next.LookedUp, tc.want, func(got, want string) bool { return got == encode(want) }) {
			t.Errorf("%s: got %q", name, r.next.LookedUp)
		}
	}
}
