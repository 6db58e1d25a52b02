package source_test

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/source"
)

// withSops makes a chart that prints its values, and a key. It returns a function that encrypts a text into a file.
func withSops(t *testing.T) func(name, text string, flags ...string) {
	t.Helper()
	for _, program := range []string{"sops", "age-keygen"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("%s is not on PATH", program)
		}
	}
	chartOf(t, configMap("app", "values: {{ toJson .Values | quote }}")+`{{ if .Values.fail }}{{ fail .Values.motto }}{{ end }}`)
	write(t, "app/values.yaml", "")
	run := func(program string, args ...string) string {
		out, err := exec.CommandContext(t.Context(), program, args...).Output()
		must(t, err)
		return string(out)
	}
	key := filepath.Join(t.TempDir(), "key")
	run("age-keygen", "-o", key)
	t.Setenv("SOPS_AGE_KEY_FILE", key)
	t.Setenv("SOPS_DISABLE_VERSION_CHECK", "1")
	recipient := strings.TrimSpace(run("age-keygen", "-y", key))
	return func(name, text string, flags ...string) {
		write(t, name, text)
		run("sops", append(append([]string{"--encrypt", "--in-place", "--age", recipient}, flags...), name)...)
		lacks(t, read(t, name), "plum")
	}
}

func valuesFrom(files ...string) source.Options {
	return source.Options{Chart: source.ChartOptions{ValueFiles: files}}
}

func TestEncryptedValuesAreDecryptedFromAnywhere(t *testing.T) {
	encrypt := withSops(t)
	encrypt("secret.yaml", "motto: ripe-plum\nsize: 3\n")
	encrypt("secret.json", `{"motto": "ripe-plum", "size": 3}`)
	write(t, "windows", "\ufeff"+strings.ReplaceAll(read(t, "secret.yaml"), "\n", "\r\n"))
	write(t, "project/dunnage.yaml", "sources: [{location: ../app, valueFiles: ['secrets://../secret.yaml']}]")
	url := "http://" + serve(t, fileServer("."))
	const want = `{"motto":"ripe-plum","size":3}`
	for _, file := range []string{"secret.yaml", "secret.json", "windows", "secrets://secret.yaml", "-", url + "/secret.json"} {
		options := valuesFrom(file)
		options.Stdin = strings.NewReader(read(t, "secret.yaml"))
		equal(t, field(t, load(t, options, "app"), "app", ".data.values"), want)
	}
	equal(t, field(t, load(t, source.Options{}, "project"), "app", ".data.values"), want)

	encrypt("licence", "ripe-plum")
	b := load(t, source.Options{Chart: source.ChartOptions{SetFile: []string{"a.b=secrets://licence"}}}, "app")
	equal(t, field(t, b, "app", ".data.values"), `{"a":{"b":"ripe-plum"}}`)
	equal(t, len(provenance.Parse(b.Memo).Charts[0].Encrypted), 1)
}

func TestTheBundleRemembersWhichValuesWereEncrypted(t *testing.T) {
	encrypt := withSops(t)
	encrypt("secret.yaml", `motto: ripe-plum
pin: 4711
tiny: ab
paid: true
town_unencrypted: Springfield
people:
# A comment is an item to SOPS.
- {name_unencrypted: Marge, likes: sour-plum}
`)
	first := load(t, valuesFrom("secret.yaml"), "app")
	equal(t, string(load(t, after(first, 1, valuesFrom("secret.yaml")), "app").Memo), string(first.Memo))
	reused := load(t, after(first, 1, source.Options{Chart: source.ChartOptions{ReuseValues: true}}), "app")

	secrets := redact.New()
	secrets.AddBundle(reused)
	equal(t, secrets.Text("ripe-plum sour-plum 4711 Springfield Marge"), "(hidden) (hidden) (hidden) Springfield Marge")
	equal[any](t, secrets.Value(redact.Place{}, "ab"), redact.Hidden)
	chart := provenance.Parse(reused.Memo).Charts[0]
	shown, err := json.Marshal(secrets.Values(chart.Overrides, chart.Encrypted))
	must(t, err)
	equal(t, strings.ReplaceAll(string(shown), `"(hidden)"`, "?"),
		`{"motto":?,"paid":?,"people":[{"likes":?,"name_unencrypted":"Marge"}],"pin":?,"tiny":?,"town_unencrypted":"Springfield"}`)

	failing := valuesFrom("secret.yaml")
	failing.Chart.Set = []string{"fail=true"}
	lacks(t, refused(t, "the template fails: (hidden)", failing, "app"), "plum")
}

func TestCiphertextReachesNoChart(t *testing.T) {
	encrypt := withSops(t)
	encrypt("secret.yaml", "motto: ripe-plum\n")
	ciphertext := read(t, "secret.yaml")
	withoutMetadata, _, _ := strings.Cut(ciphertext, "sops:")
	write(t, "cut.yaml", withoutMetadata)
	refused(t, "still encrypted by SOPS [motto]", valuesFrom("cut.yaml"), "app")
	write(t, "edited.yaml", "more_unencrypted: 1\n"+ciphertext)
	refused(t, "MAC mismatch. File has (a digest)", valuesFrom("edited.yaml"), "app")
	refused(t, "would get the ciphertext", source.Options{Chart: source.ChartOptions{SetFile: []string{"a=secret.yaml"}}}, "app")
	write(t, "app/values.yaml", ciphertext)
	refused(t, "still encrypted by SOPS [motto", source.Options{}, "app")
	write(t, "app/values.yaml", "")

	encrypt("whole.yaml", secret("db", "a: ripe-plum"))
	encrypt("part.yaml", secret("db", "a: ripe-plum"), "--encrypted-regex", "^stringData$")
	refused(t, "[encrypted] whole.yaml:1", source.Options{}, "whole.yaml")
	refused(t, "[encrypted] part.yaml:1", source.Options{}, "part.yaml")
	write(t, "operator.yaml", strings.Replace(read(t, "part.yaml"), "kind: Secret", "kind: SopsSecret", 1))
	equal(t, names(load(t, source.Options{}, "operator.yaml")), "db")

	t.Setenv("SOPS_AGE_KEY_FILE", "absent")
	refused(t, "sops does not decrypt it", valuesFrom("secret.yaml"), "app")

	// From here on there is no sops, so nothing could ask the Vault.
	t.Setenv("PATH", t.TempDir())
	t.Setenv("VAULT_ADDR", "")
	refused(t, "[encrypted] secret.yaml: is encrypted by SOPS, and there is no sops on PATH", valuesFrom("secret.yaml"), "app")
	url := "http://" + serve(t, fileServer("."))
	write(t, "vault.yaml", withoutMetadata+"sops: {mac: 'ENC[]', key_groups: [{hc_vault: [{vault_address: '"+url+"'}]}]}")
	refused(t, "a Vault other than that of VAULT_ADDR", valuesFrom(url+"/vault.yaml"), "app")
	t.Setenv("VAULT_ADDR", url)
	refused(t, "no sops on PATH", valuesFrom(url+"/vault.yaml"), "app")
}
