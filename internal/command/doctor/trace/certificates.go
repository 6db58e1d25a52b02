package trace

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/util/cert"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
)

// TLS says why the API server does not trust a backend.
type TLS struct {
	// Problem is empty if none was found.
	Problem string
	// Secret has the serving certificate, if that was found.
	Secret bundle.Ref
	// Trusted is a caBundle that verifies the serving certificate. It is empty if the backend's Secrets have no such CA.
	Trusted []byte
	// HasExpired is set if the Problem is the age of the serving certificate or of the CA.
	HasExpired bool
	// Certificate is the object for which cert-manager has written the Secret, if it has.
	Certificate bundle.Ref
}

// chain is the certificates under one key of a Secret. Nothing else of a Secret is kept.
type chain struct {
	secret, issuedFor bundle.Ref
	certificates      []*x509.Certificate
}

// certificates finds the certificates of backends in their Secrets. It connects to no backend.
type certificates struct {
	*Tracer
	mounts answers[bundle.Ref, []bundle.Ref]
	chains answers[bundle.Ref, []chain]
}

// TLSNow judges the certificates of a call again.
func (t *Tracer) TLSNow(ctx context.Context, fault *Fault) TLS {
	return (&certificates{Tracer: t}).check(ctx, fault.Call, fault.Backend)
}

func (c *certificates) check(ctx context.Context, call Call, backend Backend) TLS {
	byURL := call.Service == (bundle.Ref{})
	usesPublicCA := byURL && len(call.CABundle) == 0
	// An aggregated admission server, as on OpenShift, is called through the API server itself, which knows its own CA.
	isLoopback := call.Service == bundle.Ref{Kind: "Service", Namespace: metav1.NamespaceDefault, Name: "kubernetes"}
	if call.skipsVerify || usesPublicCA || isLoopback {
		return TLS{}
	}
	var chains []chain
	if !byURL {
		var err error
		chains, err = c.chainsOf(ctx, call, backend)
		if err != nil {
			c.noteGap(call.Service, "its serving certificate", err)
			chains = nil // The certificate that it serves may be in the Secret that could not be read.
		}
	}
	return judgeTLS(call.CABundle, call.Service.Name+"."+call.Service.Namespace+".svc", chains, c.now)
}

// chainsOf reads the Secrets that the backend's Pods mount, and those that cert-manager's annotations lead to.
func (c *certificates) chainsOf(ctx context.Context, call Call, backend Backend) (all []chain, _ error) {
	mounted, err := c.mounts.get(call.Service, func() ([]bundle.Ref, error) { return c.mountedSecrets(ctx, call.Service, backend) })
	if err != nil {
		return nil, err
	}
	issued, err := c.mounts.get(call.Certificate, func() ([]bundle.Ref, error) { return c.issuedSecrets(ctx, call.Certificate) })
	if err != nil {
		return nil, err
	}
	for _, secret := range slices.Concat(mounted, issued, []bundle.Ref{call.caSecret}) {
		chains, err := c.chains.get(secret, func() ([]chain, error) { return c.readChains(ctx, secret) })
		if err != nil {
			return nil, err
		}
		all = append(all, chains...)
	}
	return all, nil
}

func (t *Tracer) mountedSecrets(ctx context.Context, service bundle.Ref, backend Backend) (secrets []bundle.Ref, _ error) {
	if len(backend.selector) == 0 {
		return nil, nil
	}
	selected, err := t.listPods(ctx, kube.Selection{Namespace: service.Namespace, Labels: backend.selector.String()}, isActive)
	for _, pod := range selected {
		volumes := topology.Workload{Ref: service, Pod: corev1.PodTemplateSpec{Spec: corev1.PodSpec{Volumes: pod.Spec.Volumes}}}
		secrets = append(secrets, where(volumes.Mounts(), func(ref bundle.Ref) bool {
			return ref.Kind == "Secret" && !slices.Contains(secrets, ref)
		})...)
	}
	return secrets, err
}

// issuedSecrets returns the Secret that a Certificate is issued to, if the Certificate exists.
func (t *Tracer) issuedSecrets(ctx context.Context, certificate bundle.Ref) ([]bundle.Ref, error) {
	kind, isServed := t.kinds.Kinds[certificate.GroupKind()]
	if !isServed {
		return nil, nil
	}
	object, err := t.get(ctx, kind, certificate)
	if object == nil {
		return nil, err
	}
	name, _, _ := unstructured.NestedString(object.Object, "spec", "secretName")
	return []bundle.Ref{namedRef("", "Secret", certificate.Namespace+"/"+name)}, nil
}

func (t *Tracer) readChains(ctx context.Context, ref bundle.Ref) (chains []chain, _ error) {
	if ref.Name == "" {
		return nil, nil
	}
	secret, err := kube.Fetch(ctx, func() (*corev1.Secret, error) {
		return t.cluster.Core.CoreV1().Secrets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	issuedFor := namedRef("cert-manager.io", "Certificate", ref.Namespace+"/"+secret.Annotations["cert-manager.io/certificate-name"])
	for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
		if parsed, err := cert.ParseCertsPEM(secret.Data[key]); err == nil {
			chains = append(chains, chain{secret: ref, issuedFor: issuedFor, certificates: parsed})
		}
	}
	return chains, nil
}

// selfSigner returns the workload behind a call if it may update Secrets. Many such backends renew their certificate as they start.
func (w *workloads) selfSigner(call Call, backend Backend) bundle.Ref {
	if len(backend.selector) == 0 {
		return bundle.Ref{}
	}
	index, err := w.index()
	if err != nil {
		w.noteGap(call.Service, "the workloads behind it", err)
		return bundle.Ref{}
	}
	for _, workload := range selectedIn(index, call.Service.Namespace, backend.selector) {
		if workload.Ref.Kind != "Pod" && workload.MayUpdate(meta.Core("secrets").GroupResource(), call.Service.Namespace) {
			return workload.Ref
		}
	}
	return bundle.Ref{}
}

// namedRef parses NAMESPACE/NAME, and returns zero for anything else.
func namedRef(group, kind, text string) bundle.Ref {
	namespace, name, _ := strings.Cut(text, "/")
	if len(validation.IsDNS1123Label(namespace)) > 0 || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return bundle.Ref{}
	}
	return bundle.Ref{Group: group, Kind: kind, Namespace: namespace, Name: name}
}

// judgeTLS compares a caBundle with the certificates that a backend may serve. With none of those, it judges the caBundle alone.
func judgeTLS(caBundle []byte, host string, chains []chain, now time.Time) TLS {
	roots, _ := cert.ParseCertsPEM(caBundle) // A bundle that does not parse has no roots.
	current := where(roots, func(root *x509.Certificate) bool { return !now.After(root.NotAfter) })
	serving := servingChains(host, chains)
	if slices.ContainsFunc(serving, func(c chain) bool { return c.verifies(current, now) }) {
		return TLS{}
	}
	var result TLS
	switch {
	case len(roots) == 0:
		result.Problem = "its caBundle has no certificate"
	case len(current) == 0:
		result.Problem, result.HasExpired = "its CA expired on "+day(roots[0].NotAfter), true
	}
	if len(serving) == 0 {
		return result
	}
	newest := slices.MaxFunc(serving, func(a, b chain) int { return a.certificates[0].NotAfter.Compare(b.certificates[0].NotAfter) })
	result.Secret, result.Certificate = newest.secret, newest.issuedFor
	if expiry := newest.certificates[0].NotAfter; now.After(expiry) {
		result.Problem = fmt.Sprintf("the serving certificate in %s expired on %s", newest.secret, day(expiry))
		result.HasExpired = true
		return result
	}
	if result.Problem == "" {
		result.Problem = "its CA does not match the serving certificate in " + newest.secret.String()
	}
	if issuer := issuerOf(newest, chains, now); issuer != nil {
		// The CAs that are still valid stay, since a Pod may serve its old certificate until it restarts.
		result.Trusted, _ = cert.EncodeCertificates(append(current, issuer)...) // Writing to memory does not fail.
	}
	return result
}

// servingChains returns the chains that are for a host. Some programs give their CA the host's name too, so a CA comes last.
func servingChains(host string, chains []chain) []chain {
	named := where(chains, func(c chain) bool { return c.certificates[0].VerifyHostname(host) == nil })
	if leaves := where(named, func(c chain) bool { return !c.certificates[0].IsCA }); len(leaves) > 0 {
		return leaves
	}
	return named
}

// issuerOf finds a CA that verifies a serving certificate, and prefers a root, which outlasts its intermediates.
func issuerOf(serving chain, chains []chain, now time.Time) (issuer *x509.Certificate) {
	for _, c := range chains {
		for _, candidate := range c.certificates {
			isRoot := bytes.Equal(candidate.RawIssuer, candidate.RawSubject)
			switch {
			case !serving.verifies([]*x509.Certificate{candidate}, now):
			case isRoot:
				return candidate
			case candidate.IsCA:
				issuer = candidate
			}
		}
	}
	return issuer
}

func (c chain) verifies(roots []*x509.Certificate, now time.Time) bool {
	leaf := c.certificates[0]
	if now.Before(leaf.NotBefore) {
		now = leaf.NotBefore // It has just been issued, or this machine's clock is behind.
	}
	_, err := leaf.Verify(x509.VerifyOptions{Roots: poolOf(roots), Intermediates: poolOf(c.certificates[1:]), CurrentTime: now})
	return err == nil
}

func poolOf(all []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range all {
		pool.AddCert(certificate)
	}
	return pool
}

func day(t time.Time) string { return t.UTC().Format(time.DateOnly) }
