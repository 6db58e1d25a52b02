package effects

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// imageField matches the fields in which custom resources name an image or a part of one.
var imageField = regexp.MustCompile(`(?i)^spec\.(.*image(name|tag)?|(.*\.)?image\.(registry|repository|name|tag|digest))$`)

// imageFields returns the images that are new or change in a custom resource. Without any, a change to spec.version is what
// picks the image.
func imageFields(o Object, secrets *redact.Redactor) (images []plan.Image) {
	if o.Before == nil {
		if len(imagesIn("spec", o.After.Object["spec"])) == 0 {
			return nil // Hiding secrets is slow, and most custom resources have no image.
		}
		return imagesIn("spec", secrets.Object(o.After).Object["spec"])
	}
	var version []plan.Image
	for _, c := range o.Changes {
		image := plan.Image{Container: c.Field, Before: c.Before, After: c.After}
		before, after := treeOf(c.Before), treeOf(c.After)
		switch {
		case before != nil || after != nil:
			images = append(images, differing(imagesIn(c.Field, before), imagesIn(c.Field, after))...)
		case c.Diff == "" && imageField.MatchString(c.Field):
			images = append(images, image)
		case c.Field == "spec.version":
			version = append(version, image)
		}
	}
	if len(images) == 0 {
		return version
	}
	return images
}

// treeOf returns the list or the map that a change shows whole, such as a container that is added. It is nil for any other value.
func treeOf(shown string) (tree any) {
	if strings.IndexAny(shown, "[{") != 0 || json.Unmarshal([]byte(shown), &tree) != nil {
		return nil
	}
	return tree
}

// imagesIn returns the images in the value of a field, each as a new one.
func imagesIn(field string, value any) (images []plan.Image) {
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			images = append(images, imagesIn(field+"."+name, value[name])...)
		}
	case []any:
		for i, item := range value {
			images = append(images, imagesIn(fmt.Sprintf("%s[%d]", field, i), item)...)
		}
	case string:
		mayBeImage := value != "" && !strings.ContainsAny(value, " \n") && strings.Contains(strings.ToLower(field), "image")
		if mayBeImage && imageField.MatchString(field) {
			images = append(images, plan.Image{Container: field, After: value})
		}
	}
	return images
}

// differing returns the images that only one of two lists has.
func differing(before, after []plan.Image) (images []plan.Image) {
	namesOf := func(list []plan.Image) sets.Set[string] {
		names := sets.New[string]()
		for _, image := range list {
			names.Insert(image.After)
		}
		return names
	}
	had, has := namesOf(before), namesOf(after)
	for _, image := range after {
		if !had.Has(image.After) {
			images = append(images, image)
		}
	}
	for _, image := range before {
		if !has.Has(image.After) {
			images = append(images, plan.Image{Container: image.Container, Before: image.After})
		}
	}
	return images
}
