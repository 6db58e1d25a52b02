package cli

import (
	"fmt"
	"io"
	stdlog "log"
	"log/slog"
	"net"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"dunnage.dev/dunnage/internal/controller"
)

func (a *app) controllerCommand() *cobra.Command {
	var options controller.Options
	var health, metrics string
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Keep the cluster's Releases installed",
		Long: `Install, upgrade, repair and remove what each Release in the cluster names, as
that Release's ServiceAccount, until interrupted. It runs in a Pod, or from a
kubeconfig, and logs JSON lines to stderr.`,
		Example: `  dunnage controller --leader-elect=false
  dunnage controller --shard blue --allow-source registry.example.com --metrics-address :8080`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			switch {
			case options.Concurrency < 1:
				return usagef("--concurrency must be at least 1")
			case options.Shard != "" && len(validation.IsDNS1123Label(options.Shard)) > 0:
				return usagef("--shard: %q is not a name of at most 63 lower-case letters, digits and inner hyphens", options.Shard)
			case cmd.Flags().Changed("namespace"):
				return usagef("the controller serves every namespace; its own is --system-namespace")
			}
			if err := checkNamespace(options.Namespace); err != nil {
				return err
			}
			if err := a.conn.open(); err != nil {
				return err
			}
			if options.Health, err = listenFor("--health-address", health); err != nil {
				return err
			}
			if options.Metrics, err = listenFor("--metrics-address", metrics); err != nil {
				return err
			}
			options.Log = logr.FromSlogHandler(slog.NewJSONHandler(a.Err, nil))
			ctrllog.SetLogger(options.Log)
			stdlog.SetOutput(io.Discard) // Helm's warnings may quote a tenant's values.
			return controller.Run(cmd.Context(), a.conn.config, options)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.LeaderElect, "leader-elect", true, "work only while holding the shard's Lease")
	flags.StringVar(&options.Namespace, "system-namespace", controller.DefaultNamespace,
		"`namespace` of the Lease, and of the records of BundleDeployments")
	flags.StringVar(&options.Shard, "shard", "",
		"serve the objects whose label dunnage.dev/shard has this `value` (default: those without it)")
	flags.IntVar(&options.Concurrency, "concurrency", controller.DefaultConcurrency,
		"`number` of releases to plan at once; those that wait do not count")
	flags.StringArrayVar(&options.Sources.Allow, "allow-source", nil,
		"fetch only from this `host`, or *.DOMAIN, with an optional :PORT; loopback only if named; repeatable")
	flags.StringVar(&health, "health-address", "", "serve /healthz and /readyz at this `address`")
	flags.StringVar(&metrics, "metrics-address", "", "serve /metrics at this `address`")
	a.conn.bind(cmd)
	_ = flags.MarkHidden("namespace") // It fails only for a flag that does not exist.
	return cmd
}

// listenFor listens on the address that a flag gave. It returns nil if the address is empty.
func listenFor(flag, address string) (net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return listener, nil
}
