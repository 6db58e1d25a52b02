package rehearse

import (
	"reflect"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/json"
)

// dropDefaults removes, in place, each field whose value is its schema's default.
func dropDefaults(value any, schema *apiextensionsv1.JSONSchemaProps) {
	if schema == nil {
		return
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			if schema.Items != nil {
				dropDefaults(item, schema.Items.Schema)
			}
		}
	case map[string]any:
		for name, field := range value {
			property, declared := schema.Properties[name]
			if !declared && schema.AdditionalProperties != nil {
				dropDefaults(field, schema.AdditionalProperties.Schema)
				continue
			}
			// A default of {} is filled with the defaults below it, so it is compared both with and without those.
			was := isDefault(field, property)
			dropDefaults(field, &property)
			if was || isDefault(field, property) {
				delete(value, name)
			}
		}
	}
}

func isDefault(value any, schema apiextensionsv1.JSONSchemaProps) bool {
	var standard any
	return schema.Default != nil && json.Unmarshal(schema.Default.Raw, &standard) == nil && reflect.DeepEqual(value, standard)
}
