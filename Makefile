.PHONY: build test vet lint

build:
	go build -o bin/dunnage ./cmd/dunnage

test:
	go test ./...

vet:
	go vet ./...

lint:
	golangci-lint run
