package redact_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/schema/crdtest"
	"dunnage.dev/dunnage/internal/object/redact"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
		t.Fatal(err)
	}
	return object
}

func secretWith(values ...string) *unstructured.Unstructured {
	data := map[string]any{}
	for i, value := range values {
		data["k"+strconv.Itoa(i)] = b64(value)
	}
	return &unstructured.Unstructured{Object: map[string]any{"kind": "Secret", "metadata": map[string]any{"name": "shop-db"}, "data": data}}
}

func b64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func inJSON(text string) string {
	data, _ := json.Marshal(text)
	return string(data[1 : len(data)-1])
}

func TestAValueIsHiddenInEachEncoding(t *testing.T) {
	const value = `p@ss w/ö"rd<&>'7?~`
	r := redact.New(secretWith(value))
	long := b64(strings.Repeat("a", 50) + value + strings.Repeat("b", 50))
	for name, encoded := range map[string]string{
		"plain": value, "base64": b64(value), "base64 twice": b64(b64(value)),
		"base64 after 1 byte": b64("a" + value + "z"), "base64 after 2 bytes": b64("a:" + value),
		"base64 for URLs": base64.RawURLEncoding.EncodeToString([]byte(value)), "wrapped base64": long[:76] + "\n" + long[76:],
		"base64 of JSON": b64(`{"a":"` + inJSON(value) + `"}`), "base64 in a query": url.QueryEscape(b64("?>" + value + "?")),
		"query": url.QueryEscape(value), "path": url.PathEscape(value), "JSON": inJSON(value), "JSON twice": inJSON(inJSON(value)),
		"Go": strings.Trim(strconv.QuoteToASCII(value), `"`), "YAML": strings.ReplaceAll(value, "'", "''"), "HTML": html.EscapeString(value),
		"hex": hex.EncodeToString([]byte(value)), "upper-case hex": fmt.Sprintf("0x%X", value),
		"SHA-256": fmt.Sprintf("%x", sha256.Sum256([]byte(value))),
	} {
		if got := r.Text("got " + encoded + ", not 7"); got != "got (hidden), not 7" {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestCommonValuesLeaveOrdinaryTextAlone(t *testing.T) {
	r := redact.New(secretWith("true", "admin", "5432", "1", "postgres", "shop", "orders", "[server]\nport = 5432\nenabled: true\n"))
	const text = "[server] cluster-admin may reach shop-db on postgres:5432; enabled: true, port = 5432, 1 of reorders and orders-api"
	if got := r.Text(text); got != text {
		t.Errorf("got %q", got)
	}
	if got := r.Text("-d orders"); got != "-d (hidden)" {
		t.Errorf("a word of its own: %q", got)
	}
	if got := redact.About(secretWith("admin", "1")).Text(`line 1: "admin" is weak`); got != `line 1: "(hidden)" is weak` {
		t.Errorf("about the Secret itself: %q", got)
	}
}

func TestThePartsOfAFileInASecretAreHidden(t *testing.T) {
	r := redact.New(secretWith("db:\n  password: tiger-lily\n  licence: Zk39dkQ02m\n  url: amqp://app:r%40bbit9@mq\n"))
	r.Add(secretWith(`{"user":"app","licence":"Yw81mmT45c"}`))
	if got := r.Text("user Yw81mmT45c"); got != "user (hidden)" {
		t.Errorf("from JSON: %q", got)
	}
	if got := r.Text("tiger-lily, Zk39dkQ02m and r@bbit9"); got != "(hidden), (hidden) and (hidden)" {
		t.Errorf("got %q", got)
	}
}

func TestNamesThatMarkASecret(t *testing.T) {
	for want, names := range map[string]string{
		redact.Hidden: "password DB_PASSWORD PGPASSWORD adminPassword db.pass MYSQL_PWD passphrase password2 passwordHash DB_PASSWORD_PROD " +
			"token API_TOKEN authtoken GITHUB_TOKEN_CI example.com/token clientSecret JWT_SECRET SECRET_KEY_BASE apiKey APIKey api-key " +
			"AWS_SECRET_ACCESS_KEY STRIPE_KEY encryptionKey privateKey KEY credentials Authorization",
		"x9f2k": "secretName key topologyKey automountServiceAccountToken_enabled passwordPolicy tokenTTL TOKEN_URL PASSWORD_FILE keyName " +
			"existingSecret existingSecretPasswordKey passwordKey tlsSecret imagePullSecrets publicKey AWS_ACCESS_KEY_ID bypass monkey " +
			"matchLabelKeys keyspace passive proxy_pass cert-manager.io/inject-ca-from-secret secret.example.com/mode LOG_LEVEL",
	} {
		for name := range strings.FieldsSeq(names) {
			for _, form := range []string{"{%s: x9f2k}", "{env: [{name: %s, value: x9f2k}]}", "{args: [--%s=x9f2k]}", "{args: [--%s, x9f2k]}"} {
				if strings.Contains(name, "/") && strings.Contains(form, "args") {
					continue
				}
				if got := fmt.Sprint(redact.New().Object(parse(t, fmt.Sprintf(form, name)))); !strings.Contains(got, want) {
					t.Errorf("want %s in %s", want, got)
				}
			}
		}
	}
}

func TestOrdinaryFieldsStay(t *testing.T) {
	object := parse(t, `
metadata: {name: web, annotations: {commit: 0a1b2c3d4e5f60718293a4b5c6d7e8f901234567}}
automountServiceAccountToken: false
image: example.com/web@sha256:`+strings.Repeat("ab", 32)+`
tolerations: [{key: dedicated, value: batch}]
valuesFrom: [{kind: Secret, name: values, key: values.yaml}]
data: [{secretKey: login, remoteRef: {key: prod/db}}]
secret: shop-db
maxTokens: 4096
env:
- {name: DB_PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}
- {name: API_TOKEN, value: $(OTHER)}
- {name: TLS_KEY, value: /etc/tls/tls.key}
- {name: URL, value: "postgres://app:$(DB_PASSWORD)@db:5432/shop"}
`)
	if got := redact.New(object, secretWith("hunter22")).Object(object); fmt.Sprint(got) != fmt.Sprint(object) {
		t.Errorf("got %v", got)
	}
}

func TestWhatTextMarks(t *testing.T) {
	for _, marked := range []string{
		"postgres://app:«p@ss»@db/shop", "redis://:«a/b#c»@cache:6379", "https://«ghp_abc»@git.example.com/x",
		"https://example.com/x?user=a&sig=«abc%2F»&page=2", "app:«pw»@tcp(db:3306)/shop", "Server=db;Password=«a&b»;User Id=app",
		"level: info\npassword: «two words» # old\nport: 1", "a=1\ndb.password=«x;y»\nb=2", "[db]\npassword = «x y»\nuser = app",
		`{"level":"info","apiKey":"«a\"b»","n":1}`, `{\"token\":\"«abc»\",\"n\":1}`, "key:\n  password: |\n    «one\n    two»\n  user: app",
		"- name: DB_PASSWORD\n  value: «abc»\n- name: A\n  value: b", `[{"name":"API_TOKEN","value":"«abc»"}]`,
		"<password>«abc»</password>",
		"a=1\nmail.password=«two words»\n", "cd /\nPGPASSWORD=«abc» psql\n", "db: { password: «abc» }",
		"run --password «abc» --level 2", "port 6379\nrequirepass «abc»\n", "Authorization: «Bearer abc»",
		"-----BEGIN EC PRIVATE KEY-----\n«AAAA\nBBBB»\n-----END EC PRIVATE KEY-----", "app:«$2y$10$abcdefghijklmnopqrstuv»",
		"kind: ConfigMap\ndata: {a: b}\n---\nkind: Secret\ndata:\n  «a: abc»\ntype: Opaque",
		"ssh://git@example.com/x", "oci://example.com:5000/x@sha256:ab", "https://example.com/a@b", "arn:aws:secretsmanager:eu:1:secret:shop",
	} {
		text, want := marks(marked)
		if got := redact.New().Value(redact.Place{}, text); got != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}

func TestMessagesKeepTheirProse(t *testing.T) {
	for text, want := range map[string]string{
		"cannot read the token: connection refused":        "",
		`secret "db" not found; no key password in it`:     "",
		"spec.password: Required value":                    "",
		`export PASSWORD=$(kubectl get secret db -o name)`: "",
		`spec.password: Invalid value: "abc": too short`:   `spec.password: Invalid value: "(hidden)": too short`,
		"log: starting with token: f3a9 and 2 workers":     "log: starting with token: (hidden) and 2 workers",
		`log: header "Authorization: Bearer abc" sent`:     `log: header "Authorization: Bearer (hidden)" sent`,
	} {
		if want == "" {
			want = text
		}
		if got := redact.New().Text(text); got != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}

func TestASecretIsHiddenHoweverItIsEmbedded(t *testing.T) {
	for name, value := range map[string]any{
		"YAML":          "kind: Secret\r\ndata:\r\n  a: hunter2\r\n",
		"an anchor":     "kind: &k Secret\ndata: {a: hunter2}",
		"a template":    "{{- if .on }}\nkind: Secret\nstringData:\n{{- if .a }}\n  a: hunter2\n{{- end }}",
		"a JSON stream": `{"kind":"Service"}` + "\n" + `{"data":{"b":"}","a":"hunter2"},"kind":"Secret"}`,
		"a message":     `could not send {"kind":"Secret","data":{"a":"hunter2"}} in time`,
		"quoted JSON":   `patch "{\"kind\":\"Secret\",\"data\":{\"a\":\"hunter2\"}}" failed`,
		"quoted YAML":   `{"manifest":"kind: Secret\ndata:\n  a: hunter2"}`,
		"many aliases":  "kind: Secret\ndata: &s {a: hunter2}\nx: [" + strings.Repeat("*s,", 1<<16) + "]",
		"a list's text": "kind: SecretList\nitems:\n- data: {a: hunter2}",
		"a list":        map[string]any{"kind": "SecretList", "items": []any{map[string]any{"data": map[string]any{"a": "hunter2"}}}},
		"an annotation": map[string]any{"kind": "Secret", "metadata": map[string]any{"annotations": map[string]any{"a": "hunter2"}}},
	} {
		if got := fmt.Sprint(redact.New().Value(redact.Place{}, value)); strings.Contains(got, "hunter2") {
			t.Errorf("%s: %.200s", name, got)
		}
	}
	if got := redact.New().Text(b64("kind: Secret\ndata: {a: hunter2}")); got != redact.Hidden {
		t.Errorf("in base64: %s", got)
	}
	wrapper := parse(t, `{data: {all.yaml: "kind: Secret\nstringData: {a: hunter2}"}}`)
	if got := redact.New(wrapper).Text("got hunter2"); got != "got (hidden)" {
		t.Errorf("its value elsewhere: %s", got)
	}
}

func TestTextThatOnlyNamesASecretStays(t *testing.T) {
	for _, text := range []string{
		"the Secret is of the wrong kind, and has no data: try again",
		"metadata: {name: a}\nref: {kind: Secret, name: login}",
		"kind: SealedSecret\ndata: {a: b}",
		"kind: SecretStore\ndata: {a: b}",
	} {
		if got := redact.New().Text(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestAChecksumIsHiddenOnlyBesideASecret(t *testing.T) {
	sum := strings.Repeat("5e", 32)
	object := parse(t, "{metadata: {annotations: {checksum/git: "+sum+", restart: "+sum+"}},"+
		" env: [{name: CONFIG_HASH, value: 5e5e5e5e5e}]}")
	if got := fmt.Sprint(redact.New(secretWith("admin")).Object(object)); strings.Contains(got, "5e5e") {
		t.Errorf("with a Secret: %s", got)
	}
	if got := fmt.Sprint(redact.New(object).Object(object)); got != fmt.Sprint(object) {
		t.Errorf("with none: %s", got)
	}
}

func TestAChartsValuesAreKnownByTheirNames(t *testing.T) {
	r := redact.New()
	r.AddBundle(&bundle.Bundle{Memo: []byte(`{"chart/shop":{"overrides":{"db":{"password":"tiger-lily","host":"db-primary"}}}}`)})
	if got := r.Text("-h db-primary -ptiger-lily"); got != "-h db-primary -p(hidden)" {
		t.Errorf("got %q", got)
	}
}

func TestValuesThatAreNotFromTheCommandLineAreKnownToo(t *testing.T) {
	r := redact.New()
	r.AddBundle(&bundle.Bundle{Details: []byte(`[{"key":"chart/shop","values":{"db":{"password":"tiger-lily","host":"db-primary"}}}]`)})
	if got := r.Text("-h db-primary -ptiger-lily"); got != "-h db-primary -p(hidden)" {
		t.Errorf("got %q", got)
	}
}

func TestAnErrorKeepsItsCauseAndTheUserMaySeeAll(t *testing.T) {
	r, cause := redact.New(secretWith("hunter2")), fmt.Errorf("hunter2: %w", io.EOF)
	if err := r.Error(cause); err.Error() != "(hidden): EOF" || !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
	secret := secretWith("hunter2")
	if shown := r.Unless(true); shown.Error(cause).Error() != cause.Error() || fmt.Sprint(shown.Object(secret)) != fmt.Sprint(secret) {
		t.Error("something is hidden although the user asked to see it")
	}
}

func TestNoTextLetsAKnownValueThrough(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"password", "token", ": ", "=", " ", "\n", "  ", `"`, "'", `\`, `\u`, "%", "&",
		"{", "}", "[", "|", "--",
		"://", "@", ":", "kind: Secret", "data:", "\n---", "value: ", "name: ", "é", "\xff", "abc", ";", strings.Repeat("A", 64)})
	r := redact.New(secretWith("Zq7-hunter"))
	crdtest.Check(t, 3000, func(t *rapid.T) {
		around := func() string { return strings.Join(rapid.SliceOfN(pieces, 0, 12).Draw(t, "pieces"), "") }
		text := around() + "Zq7-hunter" + around()
		if got := fmt.Sprint(r.Text(text), r.Value(redact.Place{}, text)); strings.Contains(got, "hunter") {
			t.Fatalf("%q became %q", text, got)
		}
		redact.New(secretWith(text), &unstructured.Unstructured{Object: map[string]any{"a": text}}) // It must not panic.
	})
}

func BenchmarkADashboard(b *testing.B) {
	text := strings.Repeat(`{"title": "Requests by key", "expr": "sum(rate(requests{job=\"shop\"}[5m]))", "value": 12},`+"\n", 10_000)
	object := &unstructured.Unstructured{Object: map[string]any{"data": map[string]any{"a.json": text}}}
	b.Run("learn", func(b *testing.B) {
		for b.Loop() {
			redact.New(object)
		}
	})
	b.Run("hide", func(b *testing.B) {
		for r := redact.New(secretWith("hunter2")); b.Loop(); {
			r.Object(object)
		}
	})
}
