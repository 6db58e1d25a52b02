package report

import "fmt"

// Pulling shows how the pulls of a sandbox's images go.
type Pulling struct{ Progress *Progress }

// Reading shows how much of an image has been read.
func (p Pulling) Reading(image string, read, total int64) {
	p.Progress.Update("pull "+image, "pull "+image, fmt.Sprintf("%s of %s", byteSize(int(read)), byteSize(int(total))))
}

// Done shows that an image is ready.
func (p Pulling) Done(image string, total int64) {
	p.Progress.Finish("pull "+image, "")
	p.Progress.Say(fmt.Sprintf("Pulled %s, %s.", image, byteSize(int(total))))
}

// Failed shows why an image cannot be pulled. The node tries again, so the user would otherwise learn it only at the timeout.
func (p Pulling) Failed(image string, err error) {
	p.Progress.Finish("pull "+image, "")
	p.Progress.Print(remark{yellow, fmt.Sprintf("Cannot pull %s: %v", image, err)})
}
