package report

// Version says which build of Dunnage this is.
type Version struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
	// Sandbox is false for a build without the control plane.
	Sandbox bool `json:"sandbox"`
}

func (d Version) print(p *page) {
	sandbox := "built in"
	if !d.Sandbox {
		sandbox = "left out of this build"
	}
	p.table("", [][]span{
		{plain.of("Dunnage"), plain.of(d.Version)},
		{plain.of("Go"), plain.of(d.Go + " " + d.Platform)},
		{plain.of("Sandbox"), plain.of(sandbox)},
	})
}
