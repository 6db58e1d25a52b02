package cli

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	// Kubeconfigs that name the oidc auth provider work as they do in kubectl.
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/plan"
)

// connection is the configuration of the cluster that the flags and the kubeconfig name. Unlike kubectl, it does not try
// localhost:8080 when they name none.
type connection struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides

	// These are set by open.
	config    *rest.Config
	cluster   report.Cluster
	host      string
	namespace string
}

func (c *connection) bind(cmd *cobra.Command) {
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	names.AuthOverrideFlags.Username.LongName = ""
	names.AuthOverrideFlags.Password.LongName = ""
	names.ContextOverrideFlags.Namespace.LongName = ""
	names.Timeout.Description = "The longest time for one request, such as 30s; zero means no limit"
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "Path to the kubeconfig file to use")
	clientcmd.BindOverrideFlags(&c.overrides, flags, names)
	addSection(cmd, connectionSection, flags)
	cmd.Flags().StringVarP(&c.overrides.Context.Namespace, "namespace", "n", "", "`namespace` to work in (default: that of the context)")
}

func (c *connection) rules() *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	rules.MigrationRules = nil
	return rules
}

// open reads the kubeconfig. It makes no request.
func (c *connection) open() error {
	rules := c.rules()
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &c.overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return fmt.Errorf("no cluster is configured: found no kubeconfig with a current context at %s\n"+
			"Set KUBECONFIG, or pass --kubeconfig or --context. To try a bundle without a cluster, use 'dunnage rehearse'",
			strings.Join(rules.GetLoadingPrecedence(), ", "))
	} else if err != nil {
		return fmt.Errorf("read kubeconfig: %w", err)
	}
	raw, err := loader.RawConfig()
	if err != nil {
		return fmt.Errorf("read kubeconfig: %w", err)
	}
	if c.namespace, _, err = loader.Namespace(); err != nil {
		return fmt.Errorf("read kubeconfig: %w", err)
	}
	if err := checkNamespace(c.namespace); err != nil {
		return err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return fmt.Errorf("read kubeconfig: %w", err)
	}
	server.User = nil
	c.config, c.host = config, server.Host
	c.cluster = report.Cluster{Context: cmp.Or(c.overrides.CurrentContext, raw.CurrentContext), Server: server.String()}
	return nil
}

func checkNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return usagef("%q cannot be a namespace: use at most 63 lower-case letters, digits and inner hyphens", name)
	}
	return nil
}

// checkRelease is for the commands that take a release's name as a flag.
func checkRelease(name, namespace string) error {
	if err := blob.CheckName(name); err != nil {
		return usagef("--release: %w", err)
	}
	return checkNamespace(namespace)
}

func (c *connection) client() (*dunnage.Client, error) {
	if err := c.open(); err != nil {
		return nil, err
	}
	return dunnage.New(c.config)
}

func (c *connection) release(name string) plan.Release {
	return plan.Release{Namespace: c.namespace, Name: name}
}

// explain returns a message with a next step for an error of connectivity, authentication or RBAC. For any other error
// it returns "".
func (c *connection) explain(err error) string {
	var request *url.Error
	var status *apierrors.StatusError
	switch {
	case c.config == nil:
		return ""
	case apierrors.IsUnauthorized(err):
		return fmt.Sprintf("the cluster %s does not accept your credentials\nLog in again, or choose another --context.", c.cluster)
	case kube.ForbiddenByRBAC(err) && errors.As(err, &status):
		return fmt.Sprintf("no permission to do this on %s: %v\nAsk for that permission, or choose another --context or --namespace.",
			c.cluster, status)
	case errors.As(err, &request):
		if to, parseErr := url.Parse(request.URL); parseErr != nil || to.Host != c.host {
			return ""
		}
		hint := "Check that it is running, and that --context names the one that you mean."
		if errors.As(err, new(*tls.CertificateVerificationError)) {
			hint = "Check the certificate authority in the kubeconfig."
		}
		return fmt.Sprintf("cannot reach the cluster %s: %v\n%s", c.cluster, request.Err, hint)
	}
	return ""
}

// missing words the error for a release that does not exist, and leaves others as they are.
func (c *connection) missing(release plan.Release, err error) error {
	if !errors.Is(err, dunnage.ErrNotFound) {
		return err
	}
	return exit(exitRefused, nil, fmt.Sprintf("there is no release %s in namespace %s on %s\n"+
		"'dunnage list -A' shows the releases of every namespace.\n"+
		"What Helm or kubectl installed is a release only after 'dunnage apply --adopt'.",
		release.Name, release.Namespace, c.cluster))
}
