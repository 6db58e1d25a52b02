package helm

// The settings that only a chart's remedies name.
const (
	settingKubeVersion = "kube-version"
	settingResetValues = "reset-values"
	settingSetLiteral  = "set-literal"
)
