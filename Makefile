.PHONY: generate build test vet lint

build:
	go build -o bin/dunnage ./cmd/dunnage

test:
	go test ./...

vet:
	go vet ./...

lint:
	golangci-lint run

generate:
	go tool controller-gen object crd paths=./api/... output:crd:dir=deploy/crds
