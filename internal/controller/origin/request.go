package origin

import (
	"context"

	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/controller/fairshare"
	"dunnage.dev/dunnage/internal/source/patch"
)

// Request describes the sources of one release, with everything that they need in memory.
type Request struct {
	Sources []Source
	// Patches apply to the objects of all sources. One that names a file is refused.
	Patches []patch.Spec
	// VerifyKey is a public key in PEM. With it, every download must be an OCI artifact signed with the matching private key.
	VerifyKey []byte

	// Release and Namespace are what a chart or an OLM bundle is rendered for.
	Release, Namespace string
	// Cluster is read for a chart's capabilities and lookups, so it must have the tenant's permissions and no more.
	Cluster *rest.Config `json:"-"`
	// Adopt is set if the release may take over from another installer.
	Adopt bool
	// Previous, if set, reads what the release last applied. It is called only once the load has a process.
	Previous func(context.Context) (*bundle.Previous, error) `json:"-"`

	// Administrator is set for sources that do not come from a tenant. They may be on loopback, and only the total limits apply to them.
	Administrator bool
	// Memory, if set, is grown to the bundle's weight before the controller reads the bundle from the child.
	Memory *fairshare.Reservation `json:"-"`
}

// Source is a remote location, or else ConfigMaps, with its settings.
type Source struct {
	// Location is a URL as the command line takes it or, with Repo, the name of a chart.
	Location string
	// ConfigMaps make up one folder.
	ConfigMaps []ConfigMap
	// Path picks a file or folder inside.
	Path string
	// Format, if set, is what the source is read as, whatever else it contains.
	Format Format

	// Secret is the data of a Secret with the credentials. docs/reference/sources.md lists the keys.
	Secret map[string][]byte
	// InsecureSkipVerify accepts any certificate or SSH host key from the location's own host.
	InsecureSkipVerify bool
	// PlainHTTP lets registries be reached without TLS.
	PlainHTTP bool

	// These are for a chart. Later Values win.
	Repo, Version, ReleaseName string
	Values                     []Values
	// Regenerate names Secrets whose generated values are regenerated, unless the last run named them too.
	Regenerate []string
	// These are for an OLM bundle. OwnNamespace installs it in the namespace that it suggests, and not in the release's.
	WatchNamespaces []string
	OwnNamespace    bool
}

// ConfigMap contains files, each under its key. A file that is an archive is unpacked.
type ConfigMap struct {
	// Name is for messages.
	Name string
	// Folder is where the files go, such as "templates". Empty means the top.
	Folder     string
	Data       map[string]string
	BinaryData map[string][]byte
}

// Values are a chart's values in YAML or JSON.
type Values struct {
	// Name is for messages, such as "Secret shop/values".
	Name string
	Data []byte
	// IsFile is set for values from a ConfigMap or Secret. An upgrade that prunes is refused if they go missing.
	IsFile bool
	// IsSecret is set for values from a Secret.
	IsSecret bool
}

// Format is a way to publish a bundle. The zero value detects the format from the files.
type Format string

// The formats that a source can be forced to have.
const (
	Plain Format = "plain"
	Chart Format = "chart"
	OLM   Format = "olm"
)

// tooLarge reports whether a tenant's request exceeds MaxInputBytes. A ConfigMap or
// Secret counts once for each source that names it, because it is sent to the child that often.
func (r Request) tooLarge() bool {
	total := len(r.VerifyKey)
	for _, s := range r.Sources {
		total += bytesIn(s.Secret)
		for _, c := range s.ConfigMaps {
			total += bytesIn(c.Data) + bytesIn(c.BinaryData)
		}
		for _, v := range s.Values {
			total += len(v.Data)
		}
	}
	return total > MaxInputBytes && !r.Administrator
}

func bytesIn[T string | []byte](data map[string]T) (total int) {
	for key, value := range data {
		total += len(key) + len(value)
	}
	return total
}
