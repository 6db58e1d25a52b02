package plane

import (
	"context"
	"errors"
	"net"

	"github.com/spf13/pflag"
	aggregator "k8s.io/kube-aggregator/pkg/apiserver"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"

	"dunnage.dev/dunnage/internal/sandbox/node"
	"dunnage.dev/dunnage/internal/sandbox/wire"
)

func apiServerFlags(kubeVersion string) []string {
	flags := []string{
		"--etcd-servers=unix://" + etcdSocket,
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none", // An endpoint may not be a loopback address.
		"--service-cluster-ip-range=" + node.ServiceRange,
		"--cert-dir=.",
		"--tls-cert-file=serving.crt",
		"--tls-private-key-file=serving.key",
		"--client-ca-file=ca.crt",
		"--token-auth-file=tokens.csv",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=accounts.key",
		"--service-account-signing-key-file=accounts.key",
		"--proxy-client-cert-file=proxy.crt",
		"--proxy-client-key-file=proxy.key",
		"--requestheader-client-ca-file=proxy-ca.crt",
		"--requestheader-allowed-names=" + frontProxyName,
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--authorization-mode=RBAC",
		"--allow-privileged=true",
		"--profiling=false",
		"--disable-admission-plugins=TaintNodesByCondition", // No controller would lift the taint.
	}
	if kubeVersion != "" {
		flags = append(flags, "--emulated-version="+kubeVersion)
	}
	return flags
}

func newAPIServer(
	ctx context.Context, listener net.Listener, request wire.Request, backends outside, extensions ...func(*app.Config),
) (*aggregator.APIAggregator, error) {
	run := options.NewServerRunOptions()
	flags := pflag.NewFlagSet("kube-apiserver", pflag.ContinueOnError)
	for _, set := range run.Flags().FlagSets {
		flags.AddFlagSet(set)
	}
	if err := flags.Parse(apiServerFlags(request.KubeVersion)); err != nil {
		return nil, err
	}
	run.SecureServing.Listener, run.SecureServing.BindPort = listener, listener.Addr().(*net.TCPAddr).Port
	if err := run.GenericServerRunOptions.ComponentGlobalsRegistry.Set(); err != nil {
		return nil, err
	}
	completed, err := run.Complete(ctx)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(completed.Validate()...); err != nil {
		return nil, err
	}
	config, err := newConfig(completed, request.Peer, backends)
	if err != nil {
		return nil, err
	}
	for _, extend := range extensions {
		extend(config)
	}
	chain, err := config.Complete()
	if err != nil {
		return nil, err
	}
	return app.CreateServerChain(chain)
}
