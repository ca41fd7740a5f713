# `make install`, the Debian package and the Python wheel.
PREFIX ?= /usr/local
SYSCONFDIR ?= /etc
DIST := $(O)/dist
INSTALL_PLACES = PREFIX='$(PREFIX)' SYSCONFDIR='$(SYSCONFDIR)' DESTDIR='$(DESTDIR)'

.PHONY: install uninstall deb wheel

install: all ## Install under PREFIX (/usr/local), with man pages, completion and systemd units
	$(Q)$(INSTALL_PLACES) deploy/package/install $(O)

uninstall: ## Remove what `make install` put there, but for configuration and data
	$(Q)$(INSTALL_PLACES) deploy/package/install --remove

deb: all ## Build a Debian package into build/dist
	$(Q)deploy/package/build-deb $(O) $(DIST)

# From a copy, because setuptools leaves its own folders beside the source.
wheel: ## Build the Python package's wheel into build/dist
	$(Q)rm -rf $(O)/wheel && mkdir -p $(O) && cp -r agent/inject/python $(O)/wheel
	$(Q)python3 -m pip wheel -q --disable-pip-version-check --no-deps -w $(DIST) $(abspath $(O))/wheel
