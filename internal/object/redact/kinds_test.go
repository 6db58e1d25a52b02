package redact_test

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base32"
	"fmt"
	"strings"
	"testing"
	"time"

	"dunnage.dev/dunnage/internal/object/redact"
)

// marks returns a text without the marks around its secrets, and with those secrets hidden.
func marks(marked string) (text, want string) {
	for i, part := range strings.Split(strings.ReplaceAll(marked, "»", "«"), "«") {
		text += part
		if i%2 == 1 {
			part = redact.Hidden
		}
		want += part
	}
	return text, want
}

// checkObjects has the redactor learn each object and a Secret, and checks that it hides just the marked parts.
func checkObjects(t *testing.T, secret string, objects ...string) {
	t.Helper()
	for _, marked := range objects {
		text, want := marks(marked)
		object := parse(t, text)
		if got := redact.New(object, secretWith(secret)).Object(object); fmt.Sprint(got) != fmt.Sprint(parse(t, want)) {
			t.Errorf("got  %v\nwant %s", got.Object, want)
		}
	}
}

func TestTheNamesAroundAValueMarkIt(t *testing.T) {
	checkObjects(t, "hunter22",
		"tls: {key: «tiger», cert: abc}", "encryption: {key: «tiger»}", "license: {key: «tiger»}", "api: {key: «tiger», port: web}",
		"credentials: {user: bob, key: «tiger»}", "password: {admin: «tiger», policy: strict}", "secrets: {stripe: «tiger»}",
		"secretTemplate: {data: {conn: «tiger»}, labels: {a: b}}", "api: {name: pay, key: «Zk39dkQ02m»}",
		"password: {name: db, key: db-login}", "credentials: {secretName: aws, key: creds}", "secret: {key: login}",
		"password: {secretKeyRef: {name: db, key: login}}", "secrets: [{name: a, kind: Secret, objectAlias: pay}]",
		"secret: {secretName: a, items: [{key: login, path: b}]}", "matchExpressions: [{key: zone, operator: In}]", "topologyKey: zone",
	)
}

func TestNamesThatAreRunTogetherOrQualified(t *testing.T) {
	for name := range strings.FieldsSeq("DBPASS PGPASS DB_PASS_PROD DB_PASS_READER SECRET_KEY_PROD ENCRYPTION_KEY_V2 MASTERKEY TS_AUTHKEY " +
		"licensekey JWT_SECRETS REDIS_AUTH GITHUB_PAT PAGERDUTY_ROUTING_KEY APP_KEYS") {
		checkObjects(t, "hunter22", "env: [{name: "+name+", value: «tiger»}]")
	}
	checkObjects(t, "hunter22", "caKey: «LS0tLS1CRUdJTi»", "caKey: ca-bundle", "routingKey: orders.created", "auth: oauth2-proxy",
		"PASS_THROUGH: all", "compass: north", "secrets: [etcd-client]", "args: [-u, «bob:tiger»]")
}

func TestOrdinaryValuesUnderWeakNamesStay(t *testing.T) {
	checkObjects(t, "hunter22",
		"{SECRET_REGION: eu-west-1, AWS_REGION: eu-west-1}", "AUTH_TOKEN_VALIDITY: 10m", "SECRET_RELOAD: 1h30m", `TOKEN_REVIEW_X: "5.5"`,
		"kmsKey: arn:aws:kms:eu:1:key/1", "maxTokens: 128001", "tlsKey: tls.key", "password: «10m»", `API_TOKEN: "«4829137465»"`,
		"{SECRET_PLACE: «eu-west-1», AWS_REGION: eu-west-1}", `{a: "x=1\nSECRET_PLACE=«eu-west-1»\n", b: eu-west-1}`,
		"{DB_PASSWORD_PROD: «tiger-lily», b: -p «tiger-lily»}",
	)
}

func TestFormsInFiles(t *testing.T) {
	for _, marked := range []string{
		"tokens:\n- «abc»\n- \"«d e»\"\nlevel: info", "apiKeys:\n  ci: «abc» # old\nport: web", "password:\r\n  «abc»\r\nuser: app",
		"password:\nuser: app", "password:\n  name: db\n  key: login", "tls:\n  key: «Zk39dkQ02m»", "secrets:\n- name: a\n  alias: b",
		`<property name="password" value="«abc»"/><property name="user" value="app"/>`, "<name>db.password</name>\n<value>«abc»</value>",
		"CREATE USER app WITH PASSWORD '«a''b»';", "IDENTIFIED BY '«abc»'", "PASSWORD '${PW}'", "define('DB_PASSWORD', '«abc»');",
		"$c['password'] = '«abc»';", `{"auths":{"r":{"auth":"«` + b64("bob:abc") + `»"}}}`,
		"curl -u bob:«abc» https://example.com",
		"curl -u $NAME:$PW x", `curl -H "Authorization: token «abc»" x`, "machine x login bob password «abc»",
		"mysql -uroot -p«abc» shop", "mysql -u root -p shop", "redis-cli -h cache -a «abc» ping",
		"redis://«abc»@cache:6379", "nats://«abc»@mq", "app:«p@ss»@db:5432/shop", "postgres://a:«12345#x»@h/db", "mysql://a:«123/x»@h/db",
		"postgres://app@db:5432/shop?user=a@b", "postgres://db:5432/shop?user=a@b", "web:1.0@sha256:12",
		"https://hooks.slack.com/services/«T0/B0/abc»", "https://discord.com/api/webhooks/«1/abc»",
	} {
		text, want := marks(marked)
		if got := redact.New().Value(redact.Place{}, text); got != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}

func TestCookiesDefaultsAndJoinedPasswords(t *testing.T) {
	checkObjects(t, "hunter22",
		"params: [{name: password, default: «tiger»}, {name: level, default: info}]",
		"httpHeaders: [{name: Cookie, value: «sid=Zk39dkQ02m»}]", "erlangCookie: «tiger»", "cookie: route",
		"CONFIG_SECRET: «tiger»", "CONFIG_SECRET: shop-db", "configSecret: settings",
	)
	for _, marked := range []string{
		`curl -H "Cookie: «sid=abc; theme=dark»" x`, "got map[password:«abc» user:app]", "got {User:app Password:«abc»}",
		"echo ${DB_PASSWORD:?unset}", `read -p "password:" x`, "example.com/onepassword:v2",
	} {
		text, want := marks(marked)
		if got := redact.New().Text(text); got != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}

func TestThePartsOfASecretAreHiddenWhereTheyAreReused(t *testing.T) {
	checkObjects(t, "PAY=sk-live-a.b\nDB=correct-horse-battery\nDB_HOST=db.example.com\nWAIT=1h30m15s500ms\n",
		"{a: -k «sk-live-a.b», b: «correct-horse-battery», c: db.example.com, d: 1h30m15s500ms}")
	checkObjects(t, "PAY=sk-live-a.b", "a: -k «sk-live-a.b»")
	checkObjects(t, "admin:tiger", "a: -U admin -p «tiger»")
}

func TestNoDigestConfirmsAGuess(t *testing.T) {
	const password = "summer2026"
	long, short := strings.Repeat("5e", 32), strings.Repeat("5e", 20)
	checkObjects(t, password,
		"env: [{name: CONFIG_VERSION, value: «"+long+"»}]", "annotations: {config-version: «"+short+"»}", "args: [--stamp=«"+long+"»]",
		fmt.Sprintf("a: «%x»", sha512.Sum512([]byte(password))), fmt.Sprintf("a: v-«%.8x»", sha256.Sum256([]byte(password))),
		"a: «"+base32.StdEncoding.EncodeToString([]byte(password))+"»",
		"args: [--sidecar=example.com/a@sha256:"+long+"]", "image: {tag: "+short+", digest: 'sha256:"+long+"'}", "GIT_COMMIT: "+short,
		"a: https://example.com/a?ref="+short, `a: "b: 1\ncommit: `+short+`"`, "a: 5e5e5e5e5e",
	)
}

func TestRepetitiveTextTakesLinearTime(t *testing.T) {
	r := redact.New(secretWith("hunter22"))
	for _, piece := range []string{"tokens:\n- a\n", "a:b@c:12", "curl -u a", strings.Repeat("5e", 16) + " ", "PASSWORD '", "define('pw',"} {
		start := time.Now()
		r.Value(redact.Place{}, strings.Repeat(piece, (128<<10)/len(piece)))
		if took := time.Since(start); took > 10*time.Second {
			t.Errorf("%q took %s", piece, took)
		}
	}
}
