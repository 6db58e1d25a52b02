package source_test

import (
	"context"
	"fmt"
	"strings"

	"dunnage.dev/dunnage/source"
)

func ExampleLoad() {
	const manifests = `apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: shop}
`
	b, findings, err := source.Load(context.Background(), []string{"-"}, source.Options{Stdin: strings.NewReader(manifests)})
	if err != nil || findings.Refused() {
		fmt.Println(findings, err)
		return
	}
	for _, object := range b.Objects {
		fmt.Println(object.Ref(), "from", object.Origin)
	}
	// Output: ConfigMap shop/settings from stdin:1
}
