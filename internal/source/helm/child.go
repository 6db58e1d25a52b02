package helm

import (
	"context"
	"encoding/gob"
	"os"

	"helm.sh/helm/v4/pkg/chart/common"

	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/generated"
)

// childVariable is set for a process that Apart has started.
const childVariable = "DUNNAGE_TEMPLATES"

// job is the first message to the child. Each later one is an answer.
type job struct {
	Templates   templates
	Files       []folder.File
	Values      Values
	Release     common.ReleaseOptions
	KubeVersion string
	APIs        []string
}

type answer struct{ Found Values }

// report is a message from the child: the arguments of a lookup, or else the outcome.
type report struct {
	Lookup   *[4]string
	Executed executed
	Draws    generated.Draws
	Failure  string
}

// GobEncode goes through JSON, since gob would turn an empty list into null.
func (v Values) GobEncode() ([]byte, error) { return v.MarshalJSON() }

// GobDecode reads what GobEncode wrote.
func (v *Values) GobDecode(data []byte) error { return v.UnmarshalJSON(data) }

// Child executes a chart's templates and exits, if Apart started this process. Otherwise it returns.
func Child() {
	if os.Getenv(childVariable) == "" {
		return
	}
	from, to := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	j := job{Templates: templates{Draws: generated.Draws{}}}
	if from.Decode(&j) != nil {
		os.Exit(1)
	}
	answers := make(chan Values)
	go func() {
		for {
			a := answer{Values{}}
			if from.Decode(&a) != nil {
				os.Exit(1) // The parent has gone, and a template may never end.
			}
			answers <- a.Found
		}
	}()
	done, err := j.execute(func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		if err := to.Encode(report{Lookup: &[4]string{apiVersion, kind, namespace, name}}); err != nil {
			return nil, err
		}
		return <-answers, nil
	})
	last := report{Executed: done, Draws: j.Templates.Draws}
	if err != nil {
		last.Failure = err.Error()
	}
	_ = to.Encode(last) // Only the parent could be told.
	os.Exit(0)
}

func (j job) execute(lookup lookupFunc) (executed, error) {
	parsed, err := (&Chart{files: j.Files}).parse()
	if err != nil {
		return executed{}, err
	}
	version, err := common.ParseKubeVersion(j.KubeVersion)
	if err != nil {
		return executed{}, err
	}
	caps := common.DefaultCapabilities.Copy()
	caps.KubeVersion, caps.APIVersions = *version, append([]string{}, j.APIs...)
	values, err := scope(parsed, j.Values, j.Release, caps)
	if err != nil {
		return executed{}, err
	}
	return j.Templates.execute(context.Background(), parsed, values, lookup)
}
