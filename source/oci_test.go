package source_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/publish"
	"dunnage.dev/dunnage/internal/source/remotetest"
	"dunnage.dev/dunnage/source"
)

func push(t *testing.T, location, destination string) *publish.Result {
	t.Helper()
	result, findings, err := publish.Push(t.Context(), fetch.Route{}, location, destination, nil)
	if err != nil || findings.Refused() {
		t.Fatalf("push %s: %v %v", location, findings, err)
	}
	return result
}

func reference(t *testing.T, location string) name.Reference {
	t.Helper()
	ref, err := name.ParseReference(strings.TrimPrefix(location, "oci://"))
	must(t, err)
	return ref
}

func imageOf(t *testing.T, layerType types.MediaType, layers ...string) v1.Image {
	t.Helper()
	image := mutate.MediaType(empty.Image, types.OCIManifestSchema1)
	for _, layer := range layers {
		var err error
		image, err = mutate.AppendLayers(image, static.NewLayer([]byte(layer), layerType))
		must(t, err)
	}
	return image
}

func TestWhatIsPushedLoadsAsItsSource(t *testing.T) {
	inFolder(t, operatorFiles("")+echoChart+`
-- plain/a.yaml --
`+configMap("plain")+`
-- plain/.env --
hunter2
-- base/kustomization.yaml --
resources: [a.yaml]
-- base/a.yaml --
`+configMap("base", `equals: "="`)+`
-- overlay/kustomization.yaml --
{resources: [../base], namePrefix: x-}
-- top/Chart.yaml --
`+chartFile("top", "1.0.0+build")+`dependencies: [{name: app, version: 1.0.0, repository: "file://../app"}]
-- project/dunnage.yaml --
{sources: [inner], runtimeKinds: [{group: example.com, kind: Plan}]}
-- project/inner/a.yaml --
`+configMap("inner"))
	host := "oci://" + serve(t, remotetest.Registry())
	for _, location := range []string{"plain", "plain/a.yaml", "overlay", "top", "project", "op"} {
		repo := host + "/" + location
		pushed, want := push(t, location, repo), load(t, source.Options{}, location)
		equal(t, push(t, location, repo+":again").Digest, pushed.Digest)
		for _, ref := range []string{repo, pushed.Location, repo + "@" + pushed.Digest, pushed.Location + "@" + pushed.Digest} {
			got := load(t, after(want, 1, source.Options{}), ref)
			equal(t, content(t, got)+fmt.Sprint(got.RuntimeKinds), content(t, want)+fmt.Sprint(want.RuntimeKinds))
			equal(t, fmt.Sprint(got.Sources), "[{"+ref+" "+pushed.Digest+"}]")
		}
	}
	equal(t, field(t, load(t, set("app.big=1"), host+"/top:1.0.0+build"), "a", ".data.big"), "1 ")

	for file, text := range map[string]string{"plain/a.yaml": "[", "project/dunnage.yaml": "sources: [../base]"} {
		write(t, file, text)
		dir, _, _ := strings.Cut(file, "/")
		result, findings, err := publish.Push(t.Context(), fetch.Route{}, dir, host+"/bad", nil)
		if result != nil || err != nil || !findings.Refused() || !strings.HasPrefix(findings[0].Origin.File, dir) {
			t.Errorf("push %s: %v %v %v", dir, result, findings, err)
		}
	}
	refused(t, "fetch "+host+"/bad:", source.Options{}, host+"/bad")
}

func TestChartsInARegistryWithEitherLogin(t *testing.T) {
	inFolder(t, "-- app/templates/a.yaml --\n"+configMap("app", "version: {{ .Chart.Version }}"))
	host := serve(t, remotetest.Guarded(remotetest.Registry()))
	login := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("user:hunter2")))
	repo := "oci://" + host + "/charts"
	refused(t, "401", source.Options{}, repo+"/app")
	lacks(t, refused(t, "docker login", source.Options{}, "oci://user:hunter2@"+host+"/charts/app"), "hunter2")

	write(t, ".config/config.json", login)
	for _, version := range []string{"1.9.0", "1.10.0", "2.0.0", "3.0.0-rc.1"} {
		write(t, "app/Chart.yaml", chartFile("app", version))
		equal(t, push(t, "app", repo+"/app").Location, repo+"/app:"+version)
	}
	for _, tag := range []string{"20260301", "1234567", "9.1"} { // None of them is a version.
		push(t, "app", repo+"/app:"+tag)
	}
	write(t, ".config/config.json", "{}")
	write(t, ".config/registry/config.json", login)
	for constraint, want := range map[string]string{"": "2.0.0", "1.x": "1.10.0", "1.9.0": "1.9.0"} {
		equal(t, field(t, load(t, source.Options{Chart: source.ChartOptions{Version: constraint}}, repo+"/app"), "app", ".data.version"), want)
	}
	write(t, "top/Chart.yaml", chartFile("top", "1.0.0")+`dependencies: [{name: app, version: ~1.9, repository: "`+repo+`"}]`)
	equal(t, field(t, load(t, source.Options{}, "top"), "app", ".data.version"), "1.9.0")
}

func TestImagesAndFluxArtifacts(t *testing.T) {
	inFolder(t, "")
	host := "oci://" + serve(t, remotetest.Registry())
	put := func(repo string, image v1.Image) string {
		must(t, remote.Write(reference(t, host+repo), image))
		return host + repo
	}
	layered := imageOf(t, types.OCILayer,
		tarOf(t, "manifests/a.yaml", "manifests/removed.yaml", "manifests/emptied/old.yaml", "etc/other.yaml", "bin/sh -> /bin/busybox"),
		tarOf(t, "/manifests/b.yaml", "manifests/.wh.removed.yaml", "manifests/emptied/.wh..wh..opq", "manifests/emptied/new.yaml"))
	equal(t, names(load(t, source.Options{}, put("/layered", layered))), "a b new")
	equal(t, names(load(t, source.Options{}, host+"/layered:latest//etc")), "other")
	index := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: layered, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "s390x"}}})
	must(t, remote.WriteIndex(reference(t, host+"/index"), index))
	equal(t, names(load(t, source.Options{}, host+"/index")), "a b new")

	flux := mutate.ConfigMediaType(imageOf(t, "application/vnd.cncf.flux.content.v1.tar+gzip", tarOf(t, "a.yaml", "d/b.yaml")), "application/vnd.cncf.flux.config.v1+json")
	equal(t, names(load(t, source.Options{}, put("/flux", flux))), "a b")

	refused(t, "the image has no /manifests", source.Options{}, put("/program", imageOf(t, types.OCILayer, tarOf(t, "etc/a.yaml"))))
	for _, entry := range []string{"manifests/a.yaml -> /etc/a.yaml", "manifests -> ..", "../a.yaml"} {
		refused(t, "error[unsafe-path]", source.Options{}, put("/unsafe", imageOf(t, types.OCILayer, tarOf(t, entry))))
	}
}

type signer struct {
	*testing.T
	key  *ecdsa.PrivateKey
	hash crypto.Hash
}

func newSigner(t *testing.T) (signer, source.Options) {
	return newSignerOn(t, elliptic.P256(), crypto.SHA256)
}

func newSignerOn(t *testing.T, curve elliptic.Curve, hash crypto.Hash) (signer, source.Options) {
	key, err := ecdsa.GenerateKey(curve, rand.Reader)
	must(t, err)
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	must(t, err)
	return signer{t, key, hash}, source.Options{VerifyKey: pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})}
}

func (s signer) sign(message string) []byte {
	signature, err := crypto.SignMessage(s.key, rand.Reader, []byte(message), s.hash)
	must(s.T, err)
	return signature
}

// underTag stores a signature of the digest claimed where cosign 2 looks for one of the artifact.
func (s signer) underTag(artifact *publish.Result, claimed string) {
	payload := fmt.Sprintf(`{"critical": {"type": "cosign container image signature", "image": {"docker-manifest-digest": %q}}}`, claimed)
	image, err := mutate.Append(imageOf(s.T, ""), mutate.Addendum{
		Layer:       static.NewLayer([]byte(payload), "application/vnd.dev.cosign.simplesigning.v1+json"),
		Annotations: map[string]string{"dev.cosignproject.cosign/signature": base64.StdEncoding.EncodeToString(s.sign(payload))},
	})
	must(s.T, err)
	must(s.T, remote.Write(reference(s.T, artifact.Location).Context().Tag(strings.Replace(artifact.Digest, ":", "-", 1)+".sig"), image))
}

// asReferrer stores a statement about the digest claimed as cosign 3 does.
func (s signer) asReferrer(artifact *publish.Result, claimed, predicate string) {
	const payloadType = "application/vnd.in-toto+json"
	payload := fmt.Sprintf(`{"predicateType": %q, "subject": [{"digest": {"sha256": %q}}]}`, predicate, strings.TrimPrefix(claimed, "sha256:"))
	signature := s.sign(fmt.Sprintf("DSSEv1 %d %s %d %s", len(payloadType), payloadType, len(payload), payload))
	layer, err := json.Marshal(map[string]any{"dsseEnvelope": map[string]any{"payload": []byte(payload), "payloadType": payloadType, "signatures": []any{map[string]any{"sig": signature}}}})
	must(s.T, err)
	ref := reference(s.T, artifact.Location)
	subject, err := remote.Head(ref)
	must(s.T, err)
	image := mutate.Subject(imageOf(s.T, "application/vnd.dev.sigstore.bundle.v0.3+json", string(layer)), *subject).(v1.Image)
	must(s.T, remote.Write(ref.Context().Tag("signature"), image))
}

func TestSignatures(t *testing.T) {
	inFolder(t, "-- a.yaml --\n"+configMap("a")+"-- b.yaml --\n"+configMap("b"))
	host := serve(t, remotetest.Registry())
	publisher, options := newSigner(t)
	stranger, _ := newSigner(t)
	const signed = "https://sigstore.dev/cosign/sign/v1"
	other := push(t, "b.yaml", "oci://"+host+"/other").Digest
	for repo, c := range map[string]struct {
		sign func(*publish.Result)
		want string
	}{
		"tag":                {func(a *publish.Result) { publisher.underTag(a, a.Digest) }, ""},
		"referrer":           {func(a *publish.Result) { stranger.underTag(a, a.Digest); publisher.asReferrer(a, a.Digest, signed) }, ""},
		"unsigned":           {func(*publish.Result) {}, "has no signature"},
		"wrong-key":          {func(a *publish.Result) { stranger.underTag(a, a.Digest); stranger.asReferrer(a, a.Digest, signed) }, "the key has not signed"},
		"other-artifact":     {func(a *publish.Result) { publisher.underTag(a, other); publisher.asReferrer(a, other, signed) }, "the key has not signed"},
		"attestation":        {func(a *publish.Result) { publisher.asReferrer(a, a.Digest, "https://example.com/scan") }, "the key has not signed"},
		"moved-after-signed": {func(a *publish.Result) { publisher.underTag(a, a.Digest); push(t, "b.yaml", a.Location) }, "has no signature"},
	} {
		artifact := push(t, "a.yaml", "oci://"+host+"/"+repo)
		if c.sign(artifact); c.want == "" {
			equal(t, names(load(t, options, artifact.Location, "b.yaml")), "a b")
		} else {
			refused(t, c.want, options, artifact.Location)
		}
	}
	refused(t, "error[unverified] http://"+host+"/a.yaml: cannot carry a signature", options, "oci://"+host+"/tag", "http://"+host+"/a.yaml")
	refused(t, "no oci:// source to verify", options, "a.yaml")
	refused(t, "not a PUBLIC KEY", source.Options{VerifyKey: []byte{}}, "oci://"+host+"/tag")
}

func TestKustomizeFetchesNothingPastTheKey(t *testing.T) {
	host := serve(t, remotetest.Registry())
	inFolder(t, "-- a.yaml --\n"+configMap("a")+"-- overlay/kustomization.yaml --\ntransformers: [t.yaml]\n-- overlay/t.yaml --\n"+
		"{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: 'http://"+host+"/patch.yaml'}")
	publisher, options := newSigner(t)
	artifact := push(t, "a.yaml", "oci://"+host+"/app")
	publisher.underTag(artifact, artifact.Digest)
	refused(t, "has a URL in the configuration of a plugin", options, artifact.Location, "overlay")
}
