package publishers

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"dunnage.dev/dunnage/internal/cli/clitest"
)

// These scripts have $CORPUS where DUNNAGE_CORPUS is set, a home for helm and kubectl, and:
//
//	context NAME USER [SERVER]   add a context to KUBECONFIG that acts as a user
func withPeers(dir string) testscript.Params {
	params := clitest.Scripts(dir)
	params.Setup = func(env *testscript.Env) error {
		env.Setenv("CORPUS", os.Getenv("DUNNAGE_CORPUS"))
		env.Setenv("HOME", env.WorkDir+"/.home")
		return clitest.SetUp(env)
	}
	params.Condition = func(name string) (bool, error) { return name == "corpus" && os.Getenv("DUNNAGE_CORPUS") != "", nil }
	params.Cmds["context"] = clitest.Plain(2, func(ts *testscript.TestScript, args []string) {
		config, err := clientcmd.LoadFromFile(ts.Getenv("KUBECONFIG"))
		ts.Check(err)
		name, current := args[0], config.Contexts[config.CurrentContext]
		config.AuthInfos[name], config.Clusters[name] = config.AuthInfos[current.AuthInfo].DeepCopy(), config.Clusters[current.Cluster].DeepCopy()
		config.AuthInfos[name].Impersonate = args[1]
		if len(args) > 2 {
			config.Clusters[name].Server = args[2]
		}
		config.Contexts[name] = &api.Context{Cluster: name, AuthInfo: name}
		ts.Check(clientcmd.WriteToFile(*config, ts.Getenv("KUBECONFIG")))
	})
	return params
}

func TestCheckScripts(t *testing.T) { testscript.Run(t, withPeers("testdata/check")) }

func TestSplitScripts(t *testing.T) { testscript.Run(t, withPeers("testdata/split")) }
