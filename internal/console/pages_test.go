package console

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/test/fixture"
)

func TestInABrowser(t *testing.T) {
	t.Parallel()
	inBrowser(t, map[string]func(*browser){
		"every page by keyboard": everyPage, "a live update": liveUpdate, "a CRD comes and goes": crdComesAndGoes,
		"markup stays text": markupStaysText, "a token": signingIn,
	})
}

func everyPage(b *browser) {
	b.install(bundleOf(append(b.Operator(fixture.Options{}), b.Widget("front", fixture.V1alpha1, 1))...))
	b.install(bundleOf(append(b.Operator(fixture.Options{}), b.Widget("front", fixture.V1alpha1, 7))...))
	theirs := b.Widget("theirs", fixture.V1alpha1, 1)
	b.kube.Apply(theirs)
	b.kube.Await(theirs, "{.metadata.finalizers[0]}", b.Finalizer())

	b.open("/")
	b.shows(`[id="release-$NS/shop"]`, "ready", "upgrade", "succeeded", "./deploy")
	b.follow(`a[href="/releases/$NS/shop"]`)
	b.shows("svg.graph", "its CRD", "its ServiceAccount", "front")
	b.holds(`document.querySelector(".box.ready").getBoundingClientRect().width > 100`)
	b.follow(`a[href$="/history"]`)
	b.shows("#differences", "spec.size17", "!Deployment")
	b.holds(`(document.getElementById("from").focus(), true)`)
	b.do(chromedp.KeyEvent("n"))
	b.shows("#differences", "added", "Deployment")
	b.follow(`a[href$="/removal"]`)
	b.shows("#removal", "A delete would be refused", "foreign-instances", "$NS/theirs")
	b.follow(`.tabs a[href^="/apis"]`)
	b.shows(`[id="kind-Widget.$GROUP"]`, "v1alpha1 · stored", "$NS/shop", "in the bundle")
	b.shows(`[id="kind-Widget.$GROUP"] .number`, "2")
	b.follow(`a[href="/apis/Widget.$GROUP"]`)
	b.shows("#instances", "front", "theirs", "Ready")
	b.follow(`a[href$="/schema"]`)
	b.shows("#field-spec", "size integer", "colour string")

	b.open("/releases/$NS/shop")
	b.follow(`.box[href$="/front"]`)
	b.shows("#conditions", "Ready", "True")
	b.shows("#finalizers", b.Finalizer())
	b.shows("#needs", "widgets.$GROUP", "its CRD")
	b.shows("#yaml", "size: 7", "!managedFields")
	b.follow(`#dependents a[href$="/widget-front"]`)
	b.shows("#owners", "$NS/front", "Widget · its controller")
	b.shows("#events", "ScalingReplicaSet")

	const background = `getComputedStyle(document.body).backgroundColor`
	b.holds(`(window.light = ` + background + `, document.getElementById("theme").focus(), true)`)
	b.do(chromedp.KeyEvent("\r"))
	b.holds(background + ` != window.light`)
	b.open("/nowhere")
	b.holds(`document.documentElement.dataset.theme == "dark"`)
	b.shows("#failure", "Not found")
}

func liveUpdate(b *browser) {
	b.kube.Apply(b.objects(noteCRD)...)
	for i := range 40 {
		b.kube.Apply(b.note(fmt.Sprintf("note-%02d", i), "calm"))
	}
	b.kube.Apply(b.note("other", "calm"))
	b.open("/apis/Note.$GROUP")
	b.do(chromedp.KeyEvent("/"))
	b.holds(`document.activeElement.id == "q" && (document.activeElement.value = "", true)`) // The driver types a key even if the page has taken it.
	b.do(chromedp.KeyEvent("note-"))
	b.shows("#total", "40 found")
	b.holds(`location.search == "?q=note-"`)

	// An update leaves the user where they are.
	b.holds(`(window.link = document.querySelector('a[href$="/note-30"]'), link.focus(), window.y = scrollY) > 0`)
	b.kube.Apply(b.note("note-30", "cross"), b.note("note-99", "new"))
	b.kube.Delete(b.note("note-39", ""))
	b.shows("#instances", "cross", "note-99", "!note-39", "!other")
	b.holds(`document.activeElement == link && scrollY == y && document.getElementById("q").value == "note-"`)

	b.open("/apis/Note.$GROUP/schema")
	b.holds(`document.querySelector("#field-spec li details").open = true`)
	crd := b.objects(noteCRD)[0]
	crd.Object["spec"].(map[string]any)["names"].(map[string]any)["shortNames"] = []any{"nt"}
	version := crd.Object["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)
	version["schema"].(map[string]any)["openAPIV3Schema"].(map[string]any)["description"] = "Reworded."
	b.kube.Apply(crd)
	b.shows(".lead", "Reworded.")
	b.holds(`document.querySelector("#field-spec li details").open`)
}

func crdComesAndGoes(b *browser) {
	release := bundleOf(b.objects("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}")...)
	release.RuntimeKinds = []schema.GroupKind{{Group: b.Group, Kind: "Note"}}
	b.install(release)
	const row = `[id="kind-Note.$GROUP"]`
	b.open("/apis")
	b.shows(row, "not installed", "optional", "$NS/shop")
	b.kube.Apply(append(b.objects(noteCRD), b.note("first", "calm"))...)
	b.shows(row, "v1 · stored", "registered at run time", "!not installed")
	b.shows(row+" .number", "1")
	b.kube.Delete(b.objects(noteCRD)[0])
	b.shows(row, "not installed")

	b.follow(row + " a")
	b.shows("main", "Not installed")
	b.kube.Apply(append(b.objects(noteCRD), b.note("second", "calm"))...)
	b.shows("main", "second", "Mood")
	b.kube.Delete(b.objects(noteCRD)[0])
	b.shows("main", "Not installed", "!second")
}

func markupStaysText(b *browser) {
	markup := func(n int) string {
		return fmt.Sprintf(`</title></pre>"><img id=bad src=x onerror="bad=%d"><script>bad=1</script>`, n) + "\r\n\r\ndata: &amp;"
	}
	b.kube.Apply(b.objects(noteCRD)...)
	b.install(bundleOf(b.objects(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: '<img id=bad>?#"'}}`)...))
	for i, path := range []string{"/apis/Note.$GROUP", "/objects/Note.$GROUP/$NS/loud"} {
		b.kube.Apply(withReady(b.note("loud", "calm"), "False", markup(2*i)))
		b.open(path)
		b.shows("main", markup(2 * i)[:60])
		b.kube.Apply(withReady(b.note("loud", "calm"), "False", markup(2*i+1)))
		b.shows("main", markup(2*i + 1)[:60])
		b.holds(`!("bad" in window) && !document.querySelector("main :is(img, script, b)")`)
	}
	b.open("/releases/$NS/shop")
	b.holds(`!("bad" in window)`)
	b.follow(".box")
	b.shows("h1", `<img id=bad>?#"`)
}

func signingIn(b *browser) {
	b.serve(b.config, Options{Token: token})
	b.do(chromedp.Navigate(b.url + "/apis?q=nothing"))
	b.holds(`document.activeElement.name == "token"`)
	b.do(chromedp.KeyEvent(token + "\r"))
	b.shows("#live", "Live")
	b.holds(`location.pathname + location.search == "/apis?q=nothing" && document.cookie == ""`)
}
