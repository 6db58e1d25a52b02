package stackfile

import (
	"fmt"
	"reflect"
	"slices"

	"dunnage.dev/dunnage/internal/source/project"
)

// The types below have the keys of "helmfile build" that are supported. Any other key is refused if it is set,
// unless harmlessKeys lists it. So a key of a later helmfile is never dropped in silence.

type builtFile struct {
	FilePath string `json:"filepath"`
	// These three are helmfile's flags, which win over every release.
	Chart       string `json:"chart"`
	Namespace   string `json:"namespace"`
	KubeContext string `json:"kubeContext"`

	Environments   map[string]map[string]any `json:"environments"`
	HelmDefaults   map[string]any            `json:"helmDefaults"`
	Repositories   []map[string]any          `json:"repositories"`
	CommonLabels   map[string]string         `json:"commonLabels"`
	Releases       []map[string]any          `json:"releases"`
	RenderedValues map[string]any            `json:"renderedvalues"`
}

// helmSettings are in helmDefaults, and in a release.
type helmSettings struct {
	KubeContext           string `json:"kubeContext"`
	Wait                  *bool  `json:"wait"`
	Atomic                *bool  `json:"atomic"`
	RollbackOnFailure     *bool  `json:"rollbackOnFailure"`
	Timeout               int64  `json:"timeout"`
	Devel                 *bool  `json:"devel"`
	Cascade               string `json:"cascade"`
	PlainHTTP             bool   `json:"plainHttp"`
	InsecureSkipTLSVerify bool   `json:"insecureSkipTLSVerify"`
	MissingFileHandler    string `json:"missingFileHandler"`
}

type builtRelease struct {
	helmSettings
	Name      string            `json:"name"`
	Namespace string            `json:"namespace"`
	Chart     string            `json:"chart"`
	Directory string            `json:"directory"`
	Version   string            `json:"version"`
	Labels    map[string]string `json:"labels"`
	Needs     []string          `json:"needs"`
	Installed *bool             `json:"installed"`
	Condition string            `json:"condition"`

	// An item of these is the name of a file, or its content.
	Values                []any `json:"values"`
	Secrets               []any `json:"secrets"`
	StrategicMergePatches []any `json:"strategicMergePatches"`
	JSONPatches           []any `json:"jsonPatches"`
	Transformers          []any `json:"transformers"`

	ValuesPathPrefix string     `json:"valuesPathPrefix"`
	Set              []setValue `json:"set"`
	SetString        []setValue `json:"setString"`
}

type setValue struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	File   string `json:"file"`
	Values []any  `json:"values"`
}

type builtRepository struct {
	Name            string `json:"name"`
	URL             string `json:"url"`
	OCI             bool   `json:"oci"`
	Username        string `json:"username"`
	Password        string `json:"password"`
	CAFile          string `json:"caFile"`
	CertFile        string `json:"certFile"`
	KeyFile         string `json:"keyFile"`
	PassCredentials bool   `json:"passCredentials"`
	SkipTLSVerify   bool   `json:"skipTLSVerify"`
	PlainHTTP       bool   `json:"plainHttp"`
}

// harmlessKeys do not change which objects are applied.
func harmlessKeys() []string {
	return []string{
		// "helmfile build" has already worked these in.
		"bases", "helmfiles", "values", "templates", "inherit", "defaultInherit", "valuesTemplate", "setTemplate", "lockFilePath", "chartPath",
		"missingFileHandler", "missingFileHandlerConfig",
		// These say how helmfile runs its programs.
		"helmBinary", "kustomizeBinary", "skipDeps", "skipRefresh", "forceGoGetter", "keyring", "llm", "unitTests",
		// These are for helmfile's diff and template. A run takes the APIs and the version from the cluster.
		"diffArgs", "templateArgs", "suppressDiff", "suppressOutputLineRegex", "disableAutoDetectedKubeVersionForDiff", "apiVersions",
		"kubeVersion",
		// These turn off checks that Dunnage makes all the same.
		"disableValidation", "disableValidationOnInstall", "disableOpenAPIValidation", "skipSchemaValidation",
		// These say how Helm writes and what it records. Dunnage's plan shows what it does instead, or refuses with the flag to pass.
		"createNamespace", "force", "forceConflicts", "serverSide", "takeOwnership", "updateStrategy", "cleanupOnFail", "historyMax",
		"description", "syncReleaseLabels",
		// These say how Helm waits.
		"waitForJobs", "waitRetries", "deleteWait", "deleteTimeout", "helmStuckGrace", "trackMode", "trackTimeout", "trackLogs",
		"trackFailedLogs", "trackKinds", "skipKinds", "trackResources", "trackFailOnError", "kubedogQPS", "kubedogBurst",
	}
}

// insteadOf says what to do about a key that is refused.
func insteadOf(key string) string {
	switch key {
	case "hooks":
		return "Run its commands before or after the stack, and remove it."
	case "postRenderer", "postRendererArgs", "forceNamespace":
		return "Write the change as patches."
	case "dependencies":
		return "Add them to the chart's Chart.yaml, or make them releases."
	case "env":
		return "Use set, with requiredEnv."
	case "reuseValues":
		return "Put all of the release's values into the helmfile."
	}
	return "Remove it. docs/guides/stacks.md lists the keys that are read."
}

// decodeBuilt fills one of the types above, and refuses each key that would be lost.
func (f *faults) decodeBuilt(fields map[string]any, into any, at place) {
	for _, m := range project.Decode(fields, into) {
		value, isDirect := fields[m.Field]
		switch {
		case len(m.Keys) == 0 || !isDirect:
			f.refuse(at.key(m.Field), m.Summary, "Correct the helmfile.")
		case !isUnset(value) && !slices.Contains(harmlessKeys(), m.Field):
			f.refuseKey(at, m.Field)
		}
	}
}

func (f *faults) refuseKey(at place, key string) {
	f.refuse(at.key(key), fmt.Sprintf("helmfile's %s is not supported, and leaving it out would change the result", key), insteadOf(key))
}

// isUnset reports whether a value is one that helmfile prints for a key that nobody has set.
func isUnset(value any) bool {
	switch value := value.(type) {
	case nil:
		return true
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	}
	return reflect.ValueOf(value).IsZero()
}
