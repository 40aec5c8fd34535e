# Extra flags for go test, such as -race.
TESTFLAGS ?=
# How long make fuzz gives each target.
FUZZTIME ?= 1m
# conda-forge's CPU build of llama.cpp.
LLAMA_PACKAGE = llama.cpp=9222=cpu*
LLAMA_DIR = $(CURDIR)/.tools/llama

GO      ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
GO_BUILD = CGO_ENABLED=0 $(GO) build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'

.PHONY: build demo test lint bench soak fuzz llama clean

build:
	$(GO_BUILD) -o bin/nightjar ./cmd/nightjar

# Without a llama-server, the demo uses its simulated one and says so.
demo: build
	-@$(MAKE) --no-print-directory llama
	@PATH="$$PATH:$(LLAMA_DIR)/bin" bin/nightjar demo --dir .demo

# Installs llama-server, unless there is one or nothing to install it with.
llama:
	@command -v llama-server >/dev/null || test -x "$(LLAMA_DIR)/bin/llama-server" || \
	for conda in micromamba mamba conda; do \
		command -v $$conda >/dev/null || continue; \
		echo "Installing llama.cpp into .tools/llama with $$conda; it takes about 1 GB." >&2; \
		$$conda create --yes --quiet --prefix "$(LLAMA_DIR)" --override-channels --channel conda-forge '$(LLAMA_PACKAGE)' >/dev/null && break; \
		rm -rf "$(LLAMA_DIR)"; \
	done

test:
	PATH="$$PATH:$(LLAMA_DIR)/bin" $(GO) test -timeout 20m $(TESTFLAGS) ./...

# A cache shared between checkouts names their files, and fails once one is gone.
lint:
	GOLANGCI_LINT_CACHE="$(CURDIR)/.tools/lint-cache" golangci-lint run ./...

# One package at a time, so that none is timed against another.
bench:
	$(GO) test -p 1 -timeout 2h -run '^$$' -bench . -benchtime 1x ./...

# The soak's clones need not outlast a power cut.
soak:
	GIT_TEST_FSYNC=0 $(GO) test ./internal/test/soak -v -timeout 3h -nights 100 -recipes 200 -faults 1 $(TESTFLAGS)

# go test fuzzes one target at a time.
fuzz:
	@git grep '^func Fuzz' -- '*_test.go' | sed 's|/[^/]*:func | |; s/(.*//' | while read -r package target; do \
		echo "$$package $$target"; \
		$(GO) test ./$$package -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 5s $(TESTFLAGS) || exit; \
	done

clean:
	rm -rf bin dist .demo

include packaging/ship.mk
