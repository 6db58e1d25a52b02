package pull

import "sync"

// Given has the images that the sandbox's administrator has written into workloads: the user, or Dunnage on the user's
// behalf. No Pod can add one. Its zero value is empty, and it is safe for concurrent use.
type Given struct{ images sync.Map }

// Add notes an image by its name in a container.
func (g *Given) Add(image string) { g.images.Store(image, true) }

// Has reports whether exactly this name has been added.
func (g *Given) Has(image string) bool {
	_, ok := g.images.Load(image)
	return ok
}
