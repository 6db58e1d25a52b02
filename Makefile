.PHONY: build test soak kubernetes lint generate image dist reference promise fuzz bench race

build:
	go build -o bin/dunnage ./cmd/dunnage

test:
	go test ./...

# Every cut point and fault of docs/explanation/faults.md, and 100 seeds of its model; `make test` runs a sample.
soak:
	DUNNAGE_SOAK=all go test -count=1 -timeout 2h -p 1 -v ./internal/test/soak ./internal/test/model

# The lifecycle tests on another Kubernetes: see docs/guides/install.md. One before 1.34 needs micromamba.
KUBE ?= 1.29
KUBE_TESTS ?= . ./internal/test/e2e/... ./internal/crd/scan ./internal/crd/migrate ./internal/backup
kubernetes:
	choice=$$(.ci/kubernetes $(KUBE)) && DUNNAGE_TEST_KUBERNETES=$$choice go test -timeout 40m $(KUBE_TESTS)

lint:
	golangci-lint run

generate:
	go tool controller-gen object crd paths=./api/... output:crd:dir=deploy/crds
	go tool controller-gen object crd paths=./internal/controller/rukpak/v1alpha1 output:crd:dir=deploy/rukpak

# IMAGE=REGISTRY/REPOSITORY:TAG also pushes it. ARCH is a GOARCH, and ROOTS a file of CA certificates.
image:
	CGO_ENABLED=0 GOOS=linux GOARCH=$(ARCH) go build -tags nosandbox -trimpath -ldflags='-s -w' -o dist/dunnage ./cmd/dunnage
	go run ./internal/build/image -binary dist/dunnage -roots '$(ROOTS)' -out dist/image.tar -push '$(IMAGE)'

# Each platform is a cold build of its own. Windows has no sandbox.
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
dist:
	.ci/dist $(PLATFORMS)

reference:
	go test ./internal/cli -run TestTheReferenceIsCurrent -update

# Adds what is new to each testdata/promised.txt: see docs/reference/compatibility.md.
promise:
	DUNNAGE_PROMISE=add go test -count=1 -run '^TestCompatibility$$' $(dir $(shell grep -rl --include='*_test.go' '^func TestCompatibility' ./internal))

# FUZZTIME is the time for each target, and TARGET the start of a name after "Fuzz".
fuzz:
	.ci/fuzz $(TARGET)

# BENCH holds flags and the names of benchmarks: see docs/explanation/performance.md.
bench: build
	go run ./internal/build/bench $(BENCH)

# The control plane runs from the plain build.
RACE ?= . ./internal/test/e2e/... ./internal/release/lock ./internal/release/store ./internal/crd/migrate ./internal/test/soak ./internal/controller ./internal/console
race: build
	DUNNAGE_TEST_PLANE=$(CURDIR)/bin/dunnage go test -race -vet=off -timeout 1h $(RACE)
