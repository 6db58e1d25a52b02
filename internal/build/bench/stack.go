//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// stack measures a stack of 8 operators and one of 80. Each is a chart in a namespace of its own.
func (b *bench) stack(ctx context.Context) error {
	var costs table
	for _, times := range []int{1, 10} {
		releases := times * max(1, 8/b.shrink)
		err := b.inSandbox(ctx, 0, func(p *plane) error {
			for _, s := range applies() {
				c, err := b.applyStack(ctx, p, releases, s.mark)
				if err != nil {
					return fmt.Errorf("%d releases, %s: %w", releases, s.name, err)
				}
				costs.add(fmt.Sprint(releases, " releases"), s.name, c)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return costs.print(b.out)
}

// applyStack applies a stack with a mark in every release, and checks the cluster.
func (b *bench) applyStack(ctx context.Context, p *plane, releases int, mark string) (cost, error) {
	var file strings.Builder
	file.WriteString("name: platform\nreleases:\n")
	workloads := make([]workload, releases)
	for i := range workloads {
		w := operator()
		w.namespace = fmt.Sprint("team", i)
		workloads[i] = w
		fmt.Fprintf(&file, "- {name: app, namespace: %[1]s, sources: [./%[1]s]}\n", w.namespace)
		err := errors.Join(
			p.write(w.namespace+"/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
			p.write(w.namespace+"/crds/all.yaml", w.definitions()), p.write(w.namespace+"/templates/all.yaml", w.rest(mark)),
			p.write(w.namespace+"/templates/login.yaml", fmt.Sprintf(loginText, workloads[0].group(0), workloads[0].namespace)))
		if err != nil {
			return cost{}, err
		}
	}
	if err := p.write("stack.yaml", file.String()); err != nil {
		return cost{}, err
	}
	c, _, err := p.run(ctx, []string{b.dunnage, "stack", "apply", "stack.yaml", "--yes"})
	for _, w := range workloads {
		if err == nil {
			err = p.verify(ctx, w, mark)
		}
	}
	return c, err
}

// loginText generates a password. It also asks for a kind and an object of the first release, as charts do for a monitoring stack.
const loginText = `apiVersion: v1
kind: Secret
metadata: {name: login}
stringData:
  password: {{ randAlphaNum 24 }}
  {{- if ne .Release.Namespace %[2]q }}
  monitored: {{ .Capabilities.APIVersions.Has "%[1]s/v1" | quote }}
  account: {{ lookup "v1" "ServiceAccount" %[2]q "operator" | dig "metadata" "name" "none" }}
  {{- end }}
`
