package report

// Console is a console that is ready for use.
type Console struct {
	Cluster Cluster `json:"cluster"`
	// URL includes the token, unless the token came from a file.
	URL string `json:"url"`
	// Token is the one that was generated.
	Token string `json:"token,omitempty"`
}

func (d Console) print(p *page) {
	p.prose("", plain.of("The console of "+d.Cluster.String()+" is ready. Ctrl-C ends it."))
	p.line(cyan.of(indent + d.URL))
}
