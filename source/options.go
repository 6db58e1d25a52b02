package source

import (
	"io"

	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/bundle"
)

// Options are the settings of Load. The zero value is safe.
type Options struct {
	// Stdin is read for the location, or the values file, "-".
	Stdin io.Reader

	// Release is the name that a chart sees. Empty means "release-name".
	Release string
	// Namespace is where a chart or an OLM bundle is installed. Empty means "default".
	Namespace string
	// Cluster, if set, is read for a chart's capabilities and lookups, and for
	// what an OLM bundle requires. Nothing is written to it.
	Cluster *rest.Config
	// KubeVersion, such as "1.34.0", is used in place of the cluster's version.
	KubeVersion string
	// Previous is what the release last applied. With it, the same chart and
	// values give the same objects, and generated passwords and certificates are kept.
	Previous *bundle.Previous
	// Adopt says that the run may take a Helm release over. Helm's record is then
	// looked for in other namespaces and in ConfigMaps too, as it is for Chart.ReuseValues.
	Adopt bool

	// Chart needs exactly one chart among the sources, unless it is the zero value.
	Chart ChartOptions
	// WatchNamespaces are those that the operator of an OLM bundle serves. None
	// means all or, if the operator cannot do that, its own.
	WatchNamespaces []string
	// PatchFiles are paths, URLs or "-". Each has strategic merge patches, or a list in the form of a kustomization's "patches".
	// They apply in order to the objects of all sources, after the patches of a dunnage.yaml. One that matches nothing is an error.
	PatchFiles []string
	// Patches apply after those of PatchFiles.
	Patches []Patch
	// OptionalPatches makes it a warning if one of those does not match or fit. It is for loading the
	// old version of a bundle with the patches of the new one, which may be for objects that the old one lacks.
	OptionalPatches bool
	// PostRenderer is a program and its arguments. It gets the objects on standard input after
	// the patches, and prints those to use. As in Helm 3, it gets neither a chart's hooks nor its crds/ folder.
	PostRenderer []string

	// VerifyKey is a public key in PEM. If it is set, everything that is
	// downloaded must be an OCI artifact that cosign has signed with the matching private key.
	VerifyKey []byte
	// PlainHTTP lets an OCI registry that is not on loopback, its token server and its storage be reached without TLS.
	// It also lets a login be sent to an http:// location.
	PlainHTTP bool
	// Publishing adds the warnings that matter only to a bundle's publisher, such as that OLM itself would refuse it.
	Publishing bool
}

// ChartOptions are Helm's flags of the same names.
type ChartOptions struct {
	// Repo is the URL of the repository in which a location is a chart's name.
	Repo string
	// Version is a version or a range.
	Version string

	// ValueFiles are paths or URLs. A later one wins. One that SOPS has encrypted is decrypted by the program sops.
	ValueFiles []string
	// These contain "key=value", and win over the files in the order of their declaration.
	SetJSON, Set, SetString, SetFile, SetLiteral []string

	// Without ValueFiles, a run that would drop a value of the last run is
	// refused, unless ReuseValues keeps those values or ResetValues drops them.
	// ReuseValues is refused if neither Previous nor a record of Helm's has any.
	ReuseValues, ResetValues bool

	// A random value that ends up in a Secret is kept from the last run, or else from the live Secret.
	// Regenerate names the Secrets whose values are generated again, each as "NAME" or "NAME/KEY". "*" names all.
	Regenerate []string

	// APIVersions, such as "monitoring.coreos.com/v1", are added to those that every chart sees in .Capabilities.
	APIVersions []string
}
