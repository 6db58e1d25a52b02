package provenance

// FromChart is Provenance.FromChart for a stored memo.
func FromChart(memo []byte) bool { return Parse(memo).FromChart() }

// HelmRelease is Provenance.HelmRelease for a stored memo.
func HelmRelease(memo []byte) string { return Parse(memo).HelmRelease() }

// KindNames is Provenance.KindNames for a stored memo.
func KindNames(memo []byte) []KindName { return Parse(memo).KindNames() }

// ChartValues is Provenance.ChartValues for a stored memo.
func ChartValues(memo []byte) []map[string]any { return Parse(memo).ChartValues() }

// ChartsOf is Parse.
func ChartsOf(memo []byte) Provenance { return Parse(memo) }
