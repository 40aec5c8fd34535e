# Installing and releasing. The Makefile at the top includes this file.

PREFIX    ?= /usr/local
DIST      ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

# A shell leaves the tilde of PREFIX=~/.local alone once it stands in quotes.
installed = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))
completions = bash:bash-completion/completions/nightjar zsh:zsh/site-functions/_nightjar fish:fish/vendor_completions.d/nightjar.fish

.PHONY: install uninstall dist

# The program takes its place by a rename, so a running daemon and its workers keep the old one.
install:
	mkdir -p "$(installed)/bin"
	$(GO_BUILD) -o "$(installed)/bin/.nightjar.new" ./cmd/nightjar
	mv -f "$(installed)/bin/.nightjar.new" "$(installed)/bin/nightjar"
	@set -e; for each in $(completions); do \
		file="$(installed)/share/$${each#*:}"; \
		mkdir -p "$${file%/*}"; \
		"$(installed)/bin/nightjar" completion "$${each%%:*}" > "$$file"; \
	done
	@echo "Installed $(installed)/bin/nightjar. Try it with: nightjar demo"

uninstall:
	rm -f "$(installed)/bin/nightjar" $(foreach each,$(completions),"$(installed)/share/$(word 2,$(subst :, ,$(each)))")

dist:
	mkdir -p "$(DIST)"
	rm -f "$(DIST)"/nightjar_*.tar.gz "$(DIST)/SHA256SUMS"
	@set -e; stage=$$(mktemp -d); trap 'rm -rf "$$stage"' EXIT; \
	for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name=nightjar_$(VERSION)_$${os}_$$arch; \
		echo "$(DIST)/$$name.tar.gz"; \
		mkdir "$$stage/$$name"; \
		GOOS=$$os GOARCH=$$arch $(GO_BUILD) -o "$$stage/$$name/nightjar" ./cmd/nightjar; \
		cp -R LICENSE $(wildcard README.md) docs packaging/nightjar.service packaging/kubernetes "$$stage/$$name"; \
		COPYFILE_DISABLE=1 tar -czf "$(DIST)/$$name.tar.gz" -C "$$stage" "$$name"; \
	done
	cd "$(DIST)" && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) nightjar_*.tar.gz > SHA256SUMS
