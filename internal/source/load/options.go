package load

import (
	"io"

	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/bundle"
)

// Options are source.Options, which describes them.
type Options struct {
	Stdin              io.Reader
	Release, Namespace string
	Cluster            *rest.Config
	KubeVersion        string
	Previous           *bundle.Previous
	Chart              ChartOptions
	WatchNamespaces    []string
	VerifyKey          []byte
	Adopt, PlainHTTP   bool
	// Publishing adds the warnings that matter only to a bundle's publisher, such as that another installer would refuse it.
	Publishing bool
}

// ChartOptions are source.ChartOptions.
type ChartOptions struct {
	Repo, Version                                            string
	ValueFiles, SetJSON, Set, SetString, SetFile, SetLiteral []string
	ReuseValues, ResetValues                                 bool
	Regenerate                                               []string
}

// needChart reports whether an option would have no effect without one chart.
func (c ChartOptions) needChart() bool {
	return c.Repo != "" || c.Version != "" || len(c.ValueFiles)+len(c.SetJSON)+len(c.Set)+len(c.SetString)+len(c.SetFile)+len(c.SetLiteral) > 0
}
