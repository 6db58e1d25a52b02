// Package toolbox is a program for the images of tests, which have no shell. It says what it finds in its container.
//
// Each argument is a step, such as "read /etc/hosts". The program prints "STEP = RESULT" for each, where the result may
// be an error, and then "done".
package toolbox

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/sandbox/pki"
)

// Marker is the first argument of a process that is to be the toolbox.
const Marker = "toolbox"

// Child takes the steps and exits, if this process was started with Marker. Otherwise it returns.
func Child() {
	if len(os.Args) < 2 || os.Args[1] != Marker {
		return
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGQUIT)
	for _, step := range os.Args[2:] {
		words := append(strings.Fields(step), "", "")
		if words[0] == "hold" { // Until a signal asks the program to stop.
			fmt.Println("holding")
			fmt.Println("signal =", <-signals)
			continue
		}
		result, err := take(words[0], words[1], words[2])
		if err != nil {
			result = err
		}
		fmt.Printf("%s = %v\n", step, result)
	}
	fmt.Println("done")
	os.Exit(0)
}

const ok = "ok"

func take(verb, a, b string) (any, error) {
	number, _ := strconv.Atoi(a) // Not every step has one.
	switch verb {
	case "echo":
		return ok, nil
	case "exit":
		os.Exit(number)
	case "need": // Exit with 1 unless a file exists.
		if _, err := os.Stat(a); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return ok, nil
	case "id":
		return fmt.Sprint(os.Getuid(), os.Getgid()), nil
	case "pwd":
		return os.Getwd()
	case "hostname":
		return os.Hostname()
	case "env":
		return os.Getenv(a), nil
	case "allocate": // Megabytes.
		memory := slices.Repeat([]byte{1}, number<<20)
		go func() { time.Sleep(time.Hour); runtime.KeepAlive(memory) }()
		return ok, nil
	case "threads":
		for range number {
			go func() { runtime.LockOSThread(); time.Sleep(time.Hour) }()
		}
		return ok, nil
	}
	for _, family := range []func(verb, a, b string) (any, error){fileStep, networkStep, kernelStep} {
		if result, err := family(verb, a, b); result != nil || err != nil {
			return result, err
		}
	}
	return nil, fmt.Errorf("no step %q", verb)
}

func fileStep(verb, path, text string) (any, error) {
	switch verb {
	case "read":
		data, err := os.ReadFile(path)
		return strings.Join(strings.Fields(string(data)), " "), err
	case "await": // Until the file has this text.
		return eventually(func() (any, error) {
			if data, _ := os.ReadFile(path); string(data) != text {
				return nil, fmt.Errorf("it has %q", data)
			}
			return ok, nil
		})
	case "write":
		return ok, os.WriteFile(path, []byte(text), 0o644)
	case "remove":
		return ok, os.RemoveAll(path)
	case "link":
		return ok, os.Symlink(text, path)
	case "chown":
		return ok, os.Chown(path, 4242, 4242)
	case "mode":
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		return info.Mode(), nil
	case "list":
		entries, err := os.ReadDir(path)
		names := []string{}
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return names, err
	}
	return nil, nil
}

func networkStep(verb, address, text string) (any, error) {
	switch verb {
	case "serve": // HTTP. A path is answered with the text if it exists as a file.
		listener, err := net.Listen("tcp", address)
		if err == nil {
			go func() { _ = http.Serve(listener, servesIfExists(text)) }()
		}
		return ok, err
	case "api": // An aggregated API server with one resource, named by the text.
		return ok, serveAPI(address, text)
	case "grpc":
		listener, err := net.Listen("tcp", address)
		if err == nil {
			server := grpc.NewServer()
			grpc_health_v1.RegisterHealthServer(server, health.NewServer())
			go func() { _ = server.Serve(listener) }()
		}
		return ok, err
	case "get":
		return eventually(func() (any, error) { return get(address) })
	case "dial":
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return nil, err
		}
		return ok, conn.Close()
	case "lookup":
		return net.LookupHost(address)
	case "srv":
		_, targets, err := net.LookupSRV("", "", address)
		if err != nil {
			return nil, err
		}
		return fmt.Sprint(targets[0].Target, " ", targets[0].Port), nil
	case "whoami": // By the in-cluster configuration, or with another host in its place.
		return whoAmI(address)
	}
	return nil, nil
}

func servesIfExists(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, err := os.Stat(r.URL.Path); err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, text)
	}
}

func serveAPI(address, resource string) error {
	self, err := pki.NewCA("toolbox")
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(self.Cert, self.Key)
	if err != nil {
		return err
	}
	listener, err := tls.Listen("tcp", address, &tls.Config{Certificates: []tls.Certificate{pair}})
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /apis/{group}/{version}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(metav1.APIResourceList{
			GroupVersion: r.PathValue("group") + "/" + r.PathValue("version"), APIResources: []metav1.APIResource{{Name: resource}},
		})
	})
	go func() { _ = http.Serve(listener, mux) }()
	return nil
}

func get(address string) (string, error) {
	response, err := http.Get("http://" + address)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func whoAmI(host string) (string, error) {
	config, err := rest.InClusterConfig()
	if err != nil {
		return "", err
	}
	if host != "" {
		config.Host = "https://" + host
	}
	reviews := kubernetes.NewForConfigOrDie(config).AuthenticationV1().SelfSubjectReviews()
	review, err := reviews.Create(context.Background(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return review.Status.UserInfo.Username, nil
}

func eventually(try func() (any, error)) (any, error) {
	for deadline := time.Now().Add(90 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		if result, err := try(); err == nil || time.Now().After(deadline) {
			return result, err
		}
	}
}
