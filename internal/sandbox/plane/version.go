package plane

import (
	"fmt"
	"runtime/debug"

	"k8s.io/apimachinery/pkg/version"
	"k8s.io/component-base/compatibility"
)

// Versions lists the Kubernetes versions that the API server can emulate.
func Versions() []string { return []string{"1.34", "1.35", "1.36", "1.37"} }

// releasedVersion corrects /version. Kubernetes sets it with linker flags, and
// without them says v0.0.0, which fails every chart's kubeVersion.
type releasedVersion struct{ compatibility.EffectiveVersion }

func (v releasedVersion) Info() *version.Info {
	info, emulated := v.EffectiveVersion.Info(), v.EmulationVersion()
	info.GitCommit = ""
	info.Minor = fmt.Sprint(emulated.Minor())
	info.GitVersion = fmt.Sprintf("v%d.%d.0", emulated.Major(), emulated.Minor())
	if build, ok := debug.ReadBuildInfo(); ok && emulated.Minor() == v.BinaryVersion().Minor() {
		for _, module := range build.Deps {
			if module.Path == "k8s.io/kubernetes" {
				info.GitVersion = module.Version
			}
		}
	}
	return info
}
