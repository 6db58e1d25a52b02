//go:build unix

package main

import (
	"context"
	"regexp"
	"strconv"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// account is an administrator with a flow schema of its own, by which the server
// counts its requests. Those of the sandbox's controllers are thus left out.
func account() map[string]string {
	return map[string]string{
		"serviceaccounts": `{apiVersion: v1, kind: ServiceAccount, metadata: {name: bench, namespace: default}}`,
		"clusterrolebindings": `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: bench},
			roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin},
			subjects: [{kind: ServiceAccount, namespace: default, name: bench}]}`,
		"flowschemas": `{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: bench}, spec: {
			matchingPrecedence: 2, priorityLevelConfiguration: {name: exempt}, rules: [{
				subjects: [{kind: ServiceAccount, serviceAccount: {namespace: default, name: bench}}],
				resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}],
				nonResourceRules: [{verbs: ["*"], nonResourceURLs: ["*"]}]}]}}`,
	}
}

// countedUser returns the account's configuration, once the server counts its requests and grants them.
func (p *plane) countedUser(ctx context.Context, admin *rest.Config) (*rest.Config, error) {
	for plural, text := range account() {
		if err := p.apply(ctx, plural, text); err != nil {
			return nil, err
		}
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 60 * 60))}}
	token, err := p.Core.CoreV1().ServiceAccounts("default").CreateToken(ctx, "bench", request, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	user := &rest.Config{Host: admin.Host, BearerToken: token.Status.Token, TLSClientConfig: rest.TLSClientConfig{CAData: admin.CAData}}
	client, err := kubernetes.NewForConfig(user)
	if err != nil {
		return nil, err
	}
	return user, await(ctx, func(ctx context.Context) (bool, error) {
		_, refusal := client.CoreV1().Namespaces().Get(ctx, "default", metav1.GetOptions{})
		count, err := p.requests(ctx)
		return refusal == nil && count > 0, err
	})
}

func (p *plane) metrics(ctx context.Context) ([]byte, error) {
	return p.Core.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
}

// requests returns how many the account has made.
func (p *plane) requests(ctx context.Context) (int, error) {
	metrics, err := p.metrics(ctx)
	match := regexp.MustCompile(`apiserver_flowcontrol_dispatched_requests_total\{flow_schema="bench",.*\} (\S+)`).FindSubmatch(metrics)
	if err != nil || match == nil {
		return 0, err
	}
	count, err := strconv.ParseFloat(string(match[1]), 64)
	return int(count), err
}
