package kube_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"dunnage.dev/dunnage/internal/kube"
)

func TestARequestIsSentAgainWithANewToken(t *testing.T) {
	tokenFile := filepath.Join(t.TempDir(), "credential")
	issue := func(token string) {
		credential := `{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "` + token + `"}}`
		if err := os.WriteFile(tokenFile, []byte(credential), 0o600); err != nil {
			t.Error(err)
		}
	}
	var requests atomic.Int64
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		body, _ := io.ReadAll(r.Body)
		if r.Header.Get("Authorization") != "Bearer new" || strings.HasSuffix(r.URL.Path, "/refused/configmaps") {
			issue("new")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		_, _ = w.Write(body)
	}))
	defer server.Close()
	issue("revoked")
	plugin := &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", Command: "cat", Args: []string{tokenFile}, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
	}
	c, err := kube.New(&rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}, ExecProvider: plugin})
	if err != nil {
		t.Fatal(err)
	}

	object := &corev1.ConfigMap{Data: map[string]string{"size": "3"}}
	created, err := c.Core.CoreV1().ConfigMaps("a").Create(t.Context(), object, metav1.CreateOptions{})
	if err != nil || created.Data["size"] != "3" || requests.Swap(0) != 2 {
		t.Errorf("got %v, %v", created, err)
	}
	_, err = c.Core.CoreV1().ConfigMaps("refused").Create(t.Context(), object, metav1.CreateOptions{})
	if !apierrors.IsUnauthorized(err) || requests.Load() != 2 {
		t.Errorf("a user who is always refused got %v after %d requests", err, requests.Load())
	}
}
