package kube_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

func TestPagesOfMetadataGrowOnlyWhileTheObjectsAreSmall(t *testing.T) {
	for annotation, want := range map[int][]int{0: {500, 2000, 8000, 8000}, 10_000: {500, 500, 500, 500}} {
		var limits []int
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))
			limits = append(limits, limit)
			item := fmt.Sprintf(`{"metadata":{"name":"a","annotations":{"a":%q}}}`, strings.Repeat("x", annotation))
			items, token := slices.Repeat([]string{item}, limit), "more"
			if len(limits) == len(want) {
				items, token = nil, ""
			}
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadataList","metadata":{"continue":%q},"items":[%s]}`,
				token, strings.Join(items, ","))
		}))
		err := connect(t, &rest.Config{Host: server.URL}).ListMetadata(t.Context(), kube.Selection{Resource: meta.Core("configmaps")},
			func(*metav1.PartialObjectMetadata) error { return nil })
		server.Close()
		if err != nil || !slices.Equal(limits, want) {
			t.Errorf("with annotations of %d bytes, the limits were %v, want %v: %v", annotation, limits, want, err)
		}
	}
}
