package backup

import (
	"fmt"
	"hash/maphash"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
)

// content is the set of an object's values, as a hash of each value with its path. One copy of an object makes
// another needless if it has all of the other's content, whatever it has besides.
type content = sets.Set[uint64]

// contentOf leaves out what the server and Dunnage keep in the metadata. Of the status it takes only which fields there are:
// a controller changes their values all the time, but does not bring back a field that the CRD has dropped.
func contentOf(seed maphash.Seed, objects ...*unstructured.Unstructured) content {
	h := hasher{seed, content{}}
	for _, object := range objects {
		for name, value := range object.Object {
			switch name {
			case "apiVersion", "kind", "metadata":
			case "status":
				h.addFields(name, value)
			default:
				h.addValues(name, value)
			}
		}
		for section, marks := range map[string]map[string]string{"labels": object.GetLabels(), "annotations": object.GetAnnotations()} {
			for key, value := range marks {
				if !strings.HasPrefix(key, "dunnage.dev/") {
					h.addValues("metadata\x00"+section+"\x00"+key, value)
				}
			}
		}
	}
	return h.content
}

type hasher struct {
	seed    maphash.Seed
	content content
}

func (h hasher) add(text string) { h.content.Insert(maphash.String(h.seed, text)) }

func (h hasher) addValues(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		h.add(path) // An empty object can be a setting, as in "selfSigned: {}".
		for name, field := range value {
			h.addValues(path+"\x00"+name, field)
		}
	case []any:
		for i, item := range value {
			h.addValues(fmt.Sprintf("%s\x01%d", path, i), item)
		}
	case nil:
	default:
		h.add(fmt.Sprintf("%s\x02%#v", path, value))
	}
}

func (h hasher) addFields(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			h.addFields(path+"\x00"+name, field)
		}
	case []any:
		for _, item := range value {
			h.addFields(path+"\x01", item)
		}
	case nil:
	default:
		h.add(path)
	}
}
