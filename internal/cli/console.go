package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/console"
	"dunnage.dev/dunnage/internal/fileio"
	"dunnage.dev/dunnage/internal/sandbox"
)

func (a *app) consoleCommand() *cobra.Command {
	var address, tokenFile string
	var options console.Options
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Serve read-only web pages of releases, kinds and objects",
		Long: `Serve web pages of the cluster's releases, kinds and objects until interrupted,
and the same as JSON under /api/v1. They update live, and cannot write. They show
what you have permission to read. If you cannot read every namespace, they show
the namespace of -n, or another that you type.

Every visitor needs the token, which is in the address that is printed. Any
address but a loopback one needs a token of your own, from --token-file. To see
the pages with no cluster, use 'dunnage rehearse --keep' or
'dunnage sandbox --console'.

With --behind-proxy, the console serves a team. It reads with the bearer token
that oauth2-proxy or OpenShift's oauth-proxy passes on for each visitor, and takes
only the server's address and CA from the kubeconfig.`,
		Example: `  dunnage console
  dunnage console --listen :8484 --token-file token.txt
  dunnage console --listen :8484 --behind-proxy`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if cmd.Flags().Changed("token-file") {
				if options.BehindProxy {
					return usagef("--token-file: with --behind-proxy, each visitor brings a token of their own")
				}
				if options.Token, err = readToken(tokenFile); err != nil {
					return fmt.Errorf("--token-file: %w", err)
				}
			}
			isLoopback, err := console.IsLoopback(address)
			if err != nil {
				return usagef("--listen: %w", err)
			}
			if !isLoopback && options.Token == "" && !options.BehindProxy {
				return usagef("--listen: %s is not a loopback address, and so needs a token; pass --token-file", address)
			}
			if err := a.conn.open(); err != nil {
				return err
			}
			options.Cluster, options.Namespace = cmp.Or(a.conn.cluster.Context, a.conn.host), a.conn.namespace
			if options.BehindProxy {
				options.Cluster = a.conn.cluster.Context // Inside a cluster there is none, and the server's address tells a visitor nothing.
			} else {
				options.ConnectionFlags, _ = repairFlags(cmd)
				if name := a.conn.cluster.Context; name != "" {
					options.ConnectionFlags = append(options.ConnectionFlags, "--context="+name)
				}
			}
			started, ended, err := startConsole(cmd.Context(), address, a.conn.config, options)
			if errors.As(err, new(*net.OpError)) {
				return fmt.Errorf("%w\nChoose another address with --listen", err)
			}
			if err != nil {
				return err
			}
			started.Cluster = a.conn.cluster
			if err := a.print(started); err != nil {
				return err
			}
			return <-ended
		},
	}
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:8484", "`address` to serve on; port 0 takes a free one")
	cmd.Flags().StringVar(&tokenFile, "token-file", "", "require the token in this `file`, in place of a generated one")
	cmd.Flags().BoolVar(&options.BehindProxy, "behind-proxy", false, "read with each visitor's own bearer token, which a proxy passes on")
	bindShowSecrets(cmd, &options.ShowSecrets)
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}

func readToken(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(string(fileio.Text(data)))
	if len(token) < console.MinToken || !console.IsWord(token) {
		return "", fmt.Errorf("%s must contain one word of at least %d ASCII characters, such as 'openssl rand -hex 16' prints",
			path, console.MinToken)
	}
	return token, nil
}

// startConsole serves the console in the background until the context ends, and then sends the server's error, or nil,
// on ended. If the console needs a token and the options have none, it generates one.
func startConsole(
	ctx context.Context, address string, config *rest.Config, options console.Options,
) (started report.Console, ended <-chan error, err error) {
	if options.Token == "" && !options.BehindProxy {
		options.Token = console.NewToken()
		started.Token = options.Token
	}
	handler, err := console.New(ctx, config, options)
	if err != nil {
		return started, nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return started, nil, err
	}
	started.URL = "http://" + listener.Addr().String()
	if started.Token != "" {
		started.URL += "/?token=" + started.Token
	}
	result := make(chan error, 1)
	go func() { result <- console.Serve(ctx, listener, handler) }()
	return started, result, nil
}

// sandboxConsole serves a sandbox's console on a free port until the context ends.
func sandboxConsole(ctx context.Context, s *sandbox.Sandbox) (url, token string, err error) {
	started, _, err := startConsole(ctx, "127.0.0.1:0", s.Config(), console.Options{Cluster: "sandbox", Namespace: "default"})
	return started.URL, started.Token, err
}
