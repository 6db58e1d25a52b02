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

// account is an administrator with a priority level of its own, by which the server
// counts its requests. Those of the sandbox's controllers are thus left out.
func account() map[string]string {
	return map[string]string{
		"serviceaccounts": `{apiVersion: v1, kind: ServiceAccount, metadata: {name: bench, namespace: default}}`,
		"clusterrolebindings": `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: bench},
			roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin},
			subjects: [{kind: ServiceAccount, namespace: default, name: bench}]}`,
		"prioritylevelconfigurations": `{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: PriorityLevelConfiguration, metadata: {name: bench},
			spec: {type: Limited, limited: {nominalConcurrencyShares: 300,
			limitResponse: {type: Queue, queuing: {queues: 1, handSize: 1, queueLengthLimit: 1000}}}}}`,
		"flowschemas": `{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: bench}, spec: {
			matchingPrecedence: 2, priorityLevelConfiguration: {name: bench}, rules: [{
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

func (p *plane) page(ctx context.Context, path string) ([]byte, error) {
	return p.Core.Discovery().RESTClient().Get().AbsPath(path).DoRaw(ctx)
}

// requests returns the number of requests that the account has made. The metrics have it too, but
// among many CRDs the work of listing them would disturb what is measured.
func (p *plane) requests(ctx context.Context) (int, error) {
	levels, err := p.page(ctx, "/debug/api_priority_and_fairness/dump_priority_levels")
	// DispatchedRequests is the seventh column.
	match := regexp.MustCompile(`(?m)^bench,(?:[^,\n]*,){5} *(\d+)`).FindSubmatch(levels)
	if err != nil || match == nil {
		return 0, err
	}
	return strconv.Atoi(string(match[1]))
}
