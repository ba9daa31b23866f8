# Where scripts/setup keeps engines, clients and the linter. internal/testkit/lab looks in the same place.
SHOAL_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/shoal
export SHOAL_TOOLS

# The linter's cached findings name files by path, and go wrong once another checkout is deleted.
export GOLANGCI_LINT_CACHE = $(SHOAL_TOOLS)/lint-cache/$(firstword $(shell pwd | cksum))

SHELL = bash

PKG ?= ./...
STRATEGY ?= spread

# scheduler/k8scompat is a module of its own, so no pattern reaches it. $(call k8scompat,COMMAND) runs COMMAND
# on it if PKG covers the scheduler. After upgrading a dependency that it shares, run `go mod tidy` there too.
k8scompat = $(if $(filter ./... ./scheduler/...,$(PKG)),cd scheduler/k8scompat && $(1) ./...)
# So is e2e/testcontainers. Its test needs a cluster, and e2e runs it.
testcontainers = $(if $(filter ./... ./e2e/...,$(PKG)),cd e2e/testcontainers && $(1) ./...)

.PHONY: bench build chaos cover demo dist docs fmt fuzz lint quick soak test tools vet

build:
	CGO_ENABLED=0 go build -trimpath -o shoal .

# VERSION names the release.
dist:
	@scripts/setup dist
	rm -rf dist
	scripts/dist dist

# A failed set-up is no reason to stop: the demo says what it lacks, and simulates the engines.
demo: build
	-@scripts/setup demo
	@exec ./shoal demo --strategy $(STRATEGY)

# The linter sees what differs from the branch BASE. The tests mostly wait, so many run at once, and the packages
# that wait longest start first. The test cache is used, except for compat, which reads the sources through `go list`.
quick: BASE ?= main
quick: vet
	@scripts/setup lint
	scripts/lint-changed $(BASE)
	go test -short -vet=off -p 4 -parallel 32 ./integration ./internal/store $$(go list ./... | grep -v '/compat$$')
	go test -short -vet=off -count=1 ./compat
	$(call k8scompat,go test -short -vet=off)

# -count=1, because the test cache cannot see that the engines or the binary under test have changed.
test:
	@scripts/setup test
	go test -race -count=1 -timeout 30m $(PKG)
	$(call k8scompat,go test -race -count=1)
	scripts/fuzz 1000x $(PKG)

cover:
	@scripts/setup test
	scripts/cover cover.out

docs:
	go test ./internal/cli -run CommandReference -update
	go test ./compat -run Promises -add

fuzz: DURATION ?= 30s
fuzz:
	scripts/fuzz $(DURATION) $(PKG)

soak: DURATION ?= 30m
soak:
	@scripts/setup test
	go test -count=1 -timeout 0 -v -run '^TestSoak$$' ./e2e -soak $(DURATION) | grep -v -e '^ *--- PASS: .*/' -e '^==='; exit $${PIPESTATUS[0]}

# TOOL picks some, as in TOOL=traefik.
tools:
	@scripts/setup tools
	go test -count=1 -timeout 30m -v -run '^TestTools$$//($(TOOL))' ./e2e -tools

# Without a SEED the run draws one, and prints it. It bounds its own time, so go test does not.
chaos: DURATION ?= 10m
chaos:
	@scripts/setup test
	go test -count=1 -timeout 0 -v -run '^TestRealEngines$$' ./internal/testkit/chaos -duration $(DURATION) $(if $(SEED),-seed $(SEED))

# BENCH picks some, as in BENCH=Real. All take a quarter of an hour, on a machine that does nothing else.
bench: BENCH ?= .
bench:
	@scripts/setup test
	go test -run '^$$' -bench '$(BENCH)' -benchmem ./scheduler ./api ./internal/wire/tunnel -p 1
	go test -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 1h ./bench

vet:
	go vet $(PKG)
	$(call k8scompat,go vet)
	$(call testcontainers,go vet)

lint:
	@scripts/setup lint
	"$(SHOAL_TOOLS)/bin/golangci-lint" run $(PKG)
	$(call k8scompat,"$(SHOAL_TOOLS)/bin/golangci-lint" run)
	$(call testcontainers,"$(SHOAL_TOOLS)/bin/golangci-lint" run)

fmt:
	@scripts/setup lint
	"$(SHOAL_TOOLS)/bin/golangci-lint" fmt $(PKG)
	$(call k8scompat,"$(SHOAL_TOOLS)/bin/golangci-lint" fmt)
	$(call testcontainers,"$(SHOAL_TOOLS)/bin/golangci-lint" fmt)
