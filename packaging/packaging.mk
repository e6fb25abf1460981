PREFIX ?= /usr/local
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

# Not every shell expands the ~ of PREFIX=~/.local.
INSTALL_TO = $(DESTDIR)$(if $(filter ~/%,$(firstword $(PREFIX))),$(HOME)$(patsubst ~/%,/%,$(PREFIX)),$(PREFIX))

.PHONY: install uninstall dist test-dist

# Under sudo it takes what was built before, as root may have no Go and should own nothing here.
install: $(if $(SUDO_USER),,build) ## Into $(DESTDIR)$(PREFIX).
	sh packaging/files.sh install "$(INSTALL_TO)" bin

uninstall: ## Leaves keys, settings and results alone.
	sh packaging/files.sh uninstall "$(INSTALL_TO)"

dist: ## Tarballs, .deb packages, the wheel and their checksums, in dist/.
	GO="$(GO)" PYTHON="$(PYTHON)" bash packaging/dist.sh dist $(PLATFORMS)

test-dist: dist ## Installs from the tarball, the .deb and a clone, uses each install, and builds again to compare.
	GO="$(GO)" PYTHON="$(PYTHON)" AGAIN="$(AGAIN)" bash packaging/test.sh dist
