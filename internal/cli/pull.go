package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/image"
)

// pullFlags are the flags with which a sandbox runs real images.
type pullFlags struct {
	pull pullChoice
	from imageLocations
}

func (f *pullFlags) bind(cmd *cobra.Command) {
	cmd.Flags().VarPF(&f.pull, "pull", "",
		"pull and run the images of the bundle's workloads and hooks; --pull=PATTERN picks images by name instead; repeatable",
	).NoOptDefVal = "true"
	cmd.Flags().Var(&f.from, "image-from", "with --pull, take an image from a tarball, an OCI layout or another registry; repeatable")
}

// pullImages makes a sandbox pull what the flags ask for. Call release once the sandbox has ended.
func (a *app) pullImages(f pullFlags, plainHTTP bool, options *sandbox.Options) (release func(), _ error) {
	options.Pull = sandbox.Pull(f.pull)
	if !options.Pull.Any() {
		if len(f.from) > 0 {
			return nil, usagef("--image-from needs --pull")
		}
		return func() {}, nil
	}
	var locations []image.From
	for _, text := range f.from {
		from, err := image.ParseFrom(text)
		if err != nil {
			return nil, usagef("--image-from: %v", err)
		}
		locations = append(locations, from)
	}
	shown := report.Pulling{Progress: a.progress}
	store, err := image.NewStore(image.Options{
		From: locations, PlainHTTP: plainHTTP,
		OnProgress: func(p image.Progress) {
			switch {
			case p.Err != nil:
				shown.Failed(p.Image, p.Err)
			case p.Done:
				shown.Done(p.Image, p.Total)
			default:
				shown.Reading(p.Image, p.Read, p.Total)
			}
		},
	})
	if err != nil {
		return nil, err
	}
	options.Images = store
	return store.Close, nil
}

// pullChoice is the flag --pull. It is a switch that may also be given a pattern.
type pullChoice sandbox.Pull

func (p *pullChoice) String() string   { return "false" }
func (p *pullChoice) Type() string     { return "bool" }
func (p *pullChoice) IsBoolFlag() bool { return true }

func (p *pullChoice) Set(value string) error {
	switch {
	case value == "true":
		p.Installed = true
	case value == "false":
		*p = pullChoice{}
	case len(strings.Fields(value)) != 1 || strings.Contains(value, ","):
		return errors.New("want the name of one image, in which * stands for any text")
	default:
		p.Patterns = append(p.Patterns, strings.TrimSpace(value))
	}
	return nil
}

// imageLocations is the flag --image-from. It is parsed later, since that looks at the disk.
type imageLocations []string

func (l *imageLocations) String() string { return "" }
func (l *imageLocations) Type() string   { return "IMAGE=LOCATION" }

func (l *imageLocations) Set(value string) error {
	*l = append(*l, value)
	return nil
}
