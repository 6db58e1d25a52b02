package backend

import (
	"crypto/tls"
	"encoding/json"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

const simulatedSocket = "simulated.sock"

// serve starts the one server that answers for every Pod without a program.
func (b *Backends) serve() error {
	listener, err := tls.Listen("unix", simulatedSocket, &tls.Config{GetCertificate: b.certificate})
	if err != nil {
		return err
	}
	discovery := http.NewServeMux()
	discovery.HandleFunc("GET /apis/{group}/{version}", emptyDiscovery)
	go func() {
		// A webhook's path may be anything, and a ServeMux would redirect an unclean one.
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				b.review(w, r)
			} else {
				discovery.ServeHTTP(w, r)
			}
		}))
	}()
	return nil
}

func (b *Backends) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	leaf, err := b.ca.Issue(hello.ServerName)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(leaf.Cert, leaf.Key)
	return &pair, err
}

func emptyDiscovery(w http.ResponseWriter, r *http.Request) {
	reply(w, metav1.APIResourceList{
		TypeMeta:     metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"},
		GroupVersion: r.PathValue("group") + "/" + r.PathValue("version"),
		APIResources: []metav1.APIResource{},
	})
}

// review answers an AdmissionReview or ConversionReview in the version that it
// came in. v1beta1 and v1 have the same fields.
func (b *Backends) review(w http.ResponseWriter, r *http.Request) {
	var review struct {
		metav1.TypeMeta
		Request struct {
			UID               types.UID                    `json:"uid"`
			DesiredAPIVersion string                       `json:"desiredAPIVersion"`
			Objects           []*unstructured.Unstructured `json:"objects"`
		} `json:"request"`
	}
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	request := review.Request
	switch review.Kind {
	case "AdmissionReview":
		response := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}
		reply(w, admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response})
	case "ConversionReview":
		response := &extensionsv1.ConversionResponse{UID: request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
		for _, object := range request.Objects {
			b.converted(object)
			object.SetAPIVersion(request.DesiredAPIVersion)
			response.ConvertedObjects = append(response.ConvertedObjects, runtime.RawExtension{Object: object})
		}
		reply(w, extensionsv1.ConversionReview{TypeMeta: review.TypeMeta, Response: response})
	default:
		http.NotFound(w, r)
	}
}

func reply(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body)
}
