# Each target needs only Go and make, unless its description names more.

export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -s -w -X main.linkedVersion=$(VERSION)

# test/tools/go.mod pins the servers and generators. They are built into CACHE, outside the checkout, so that clones share them.
get_pinned_version = $(shell awk '{sub(/^require /, "")} $$1 == "$(1)" && $$2 ~ /^v/ {print $$2}' test/tools/go.mod)
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/lading
KUBE_VERSION := $(call get_pinned_version,k8s.io/kubernetes)
CONTROLLER_GEN := $(CACHE)/controller-gen-$(call get_pinned_version,sigs.k8s.io/controller-tools)
BUILT_ASSETS := $(CACHE)/kube-$(KUBE_VERSION)-etcd-$(call get_pinned_version,go.etcd.io/etcd/server/v3)
export KUBEBUILDER_ASSETS ?= $(BUILT_ASSETS)
export LADING_BINARY := $(CURDIR)/bin/lading

# The linter cannot analyze a newer Go than the one that compiled it, so its path includes the Go version.
GOLANGCI_LINT_VERSION := v2.16.0
GOLANGCI_LINT := $(CACHE)/golangci-lint-$(GOLANGCI_LINT_VERSION)-$(firstword $(shell go env GOVERSION))/golangci-lint

# The release that test-upgrade upgrades from.
PREVIOUS_COMMIT := 624820f
PREVIOUS_BINARY := $(CACHE)/lading-$(PREVIOUS_COMMIT)

.PHONY: build demo lab test test-race test-upgrade test-oldest interop bench lint generate help assets assets-path

build: ## Build bin/lading
	@test -e bin/lading || echo "Building bin/lading (about 5 minutes on 2 cores the first time)" >&2
	@go build -ldflags '$(LDFLAGS)' -o bin/lading ./cmd/lading

demo: build assets ## Deploy an example to dev and promote it to production, then clean up
	@go run ./test/demo

lab: build assets ## Leave the demo's registry, hub and clusters running
	@go run ./test/demo -keep

test: build assets ## Run the unit and end-to-end tests
	go test -count=1 -timeout 30m ./...

# The race detector needs cgo. Only these commands enable it, so `assets` shares its build cache with the other targets.
# The linker omits symbols and DWARF, which race reports do not need, and `lint` already runs go vet.
RACE_BINARY := $(CURDIR)/bin/race/lading
RACE_PACKAGES ?= ./artifacts/... ./cmd/... ./controllers/... ./packaging/... ./pkg/... ./test/testenv/... ./test/e2e/agent ./test/e2e/hub
test-race: assets ## Run the unit tests and the agent and hub suites with the race detector (needs a C compiler)
	CGO_ENABLED=1 go build -race -ldflags '$(LDFLAGS)' -o $(RACE_BINARY) ./cmd/lading
	CGO_ENABLED=1 LADING_BINARY=$(RACE_BINARY) go test -race -ldflags '-s -w' -vet=off -count=1 -timeout 60m $(RACE_PACKAGES)

test-upgrade: build assets $(PREVIOUS_BINARY) ## Test the upgrade from the previous release (needs the Git history)
	LADING_PREVIOUS_BINARY=$(PREVIOUS_BINARY) go test -count=1 -timeout 20m -tags upgrade ./test/e2e/upgrade

test-oldest: export TEST_ASSET_KUBE_APISERVER = $(shell command -v kube-apiserver-oldest)
test-oldest: build assets ## Run the demo, the charts and the agent's suite on Kubernetes 1.30 (needs kube-apiserver-oldest on PATH)
	@test -n "$$TEST_ASSET_KUBE_APISERVER" || { echo "kube-apiserver-oldest is not on PATH; .ci/tools installs it" >&2; exit 1; }
	go run ./test/demo
	go test -count=1 -timeout 30m ./test/e2e/install ./test/e2e/agent

# Packaged etcd versions are too old for streaming lists, so the packaged kube-apiserver runs on the etcd of `assets`.
interop: build assets ## Test with third-party programs, against the kube-apiserver on PATH (CONTRIBUTING.md lists them)
	@command -v kube-apiserver >/dev/null || { echo "kube-apiserver is not on PATH; .ci/tools installs it" >&2; exit 1; }
	TEST_ASSET_KUBE_APISERVER=$$(command -v kube-apiserver) go test -count=1 -timeout 30m -tags interop ./test/e2e/interop

bench: build assets ## Benchmark bin/lading (docs/performance.md lists the options)
	@go run ./test/bench $(BENCH)

# The linter's cache contains absolute paths, so a cache shared between checkouts reports files of the wrong one.
lint: check-js $(GOLANGCI_LINT) ## Lint the code, tests and scripts (needs shellcheck, and Node.js 26 with npm)
	go vet -tags interop,node,browser,upgrade ./...
	GOLANGCI_LINT_CACHE=$(CURDIR)/bin/.lint-cache $(GOLANGCI_LINT) run
	shellcheck .ci/run .ci/tools test/e2e/node/*.sh

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "%-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

generate: $(CONTROLLER_GEN) ## Update the generated files
	$(CONTROLLER_GEN) object crd paths=./pkg/api/v1alpha1 output:crd:dir=pkg/api/crds
	go generate ./...

assets: $(KUBEBUILDER_ASSETS)/etcd $(KUBEBUILDER_ASSETS)/kube-apiserver

assets-path: assets
	@echo $(KUBEBUILDER_ASSETS)

$(BUILT_ASSETS)/etcd:
	@echo "Building etcd (about 1 minute on 2 cores, once)" >&2
	@go -C test/tools build -ldflags '-s -w' -o $@ go.etcd.io/etcd/server/v3

# Without these linker flags kube-apiserver reports version v0.0.0, which fails charts' kubeVersion constraints.
kube_version = -X k8s.io/component-base/version.$(1)=$(2)
$(BUILT_ASSETS)/kube-apiserver:
	@echo "Building kube-apiserver $(KUBE_VERSION) (about 4 minutes on 2 cores, once)" >&2
	@go -C test/tools build -o $@ -ldflags '-s -w $(call kube_version,gitVersion,$(KUBE_VERSION)) $(call kube_version,gitMajor,1) $(call kube_version,gitMinor,$(word 2,$(subst ., ,$(KUBE_VERSION))))' k8s.io/kubernetes/cmd/kube-apiserver

$(CONTROLLER_GEN):
	@go -C test/tools build -ldflags '-s -w' -o $@ sigs.k8s.io/controller-tools/cmd/controller-gen

$(GOLANGCI_LINT):
	@echo "Building golangci-lint $(GOLANGCI_LINT_VERSION) (once)" >&2
	@GOBIN=$(@D) go install -ldflags '-s -w' github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

$(PREVIOUS_BINARY):
	@git cat-file -e '$(PREVIOUS_COMMIT)^{commit}' 2>/dev/null || \
		{ echo "Commit $(PREVIOUS_COMMIT) is not in this checkout; in a shallow clone, run 'git fetch --unshallow'" >&2; exit 1; }
	@echo "Building lading at commit $(PREVIOUS_COMMIT) (about 5 minutes on 2 cores, once)" >&2
	@source_dir=$$(mktemp -d) && trap 'rm -rf "$$source_dir"' EXIT && \
		git archive $(PREVIOUS_COMMIT) | tar -x -C "$$source_dir" && \
		go -C "$$source_dir" build -buildvcs=false -ldflags '-s -w -X main.version=$(PREVIOUS_COMMIT)' -o $@ ./cmd/lading

-include release.mk
