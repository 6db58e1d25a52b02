package source_test

import (
	"testing"

	"dunnage.dev/dunnage/source"
)

func TestAFailingTemplateQuotesNoPassword(t *testing.T) {
	chartOf(t, `{{ fail (printf "cannot use %s for %s" .Values.db.password .Values.db.user) }}`)
	write(t, "prod.yaml", "db: {user: shopkeeper, password: walnut-ladder-42}")
	options := source.Options{Chart: source.ChartOptions{ValueFiles: []string{"prod.yaml"}}}
	lacks(t, refused(t, "for shopkeeper", options, "app"), "walnut-ladder-42")
}
