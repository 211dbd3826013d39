# make install, uninstall, deb and dist. scripts/package/install.sh has the list of files.

PREFIX ?= /usr/local
INSTALL ?= install
PYTHON ?= python3
DIST ?= dist

# $(call quoted,TEXT), as one word for the shell.
quoted = '$(subst ','\'',$(1))'
PACKAGE_ENV = BUILD=$(call quoted,$(BUILD)) INSTALL=$(call quoted,$(INSTALL))
INSTALL_ARGUMENTS = $(call quoted,$(PREFIX)) $(call quoted,$(DESTDIR))

LEFT_OUT = $(strip $(if $(filter 0,$(WITH_CURL)),S3 HTTP) $(if $(filter 0,$(WITH_HIREDIS)),Redis))
SAY_WHAT_IS_LEFT_OUT = $(if $(LEFT_OUT),echo "This build lacks these remotes: $(LEFT_OUT). To have" \
	"them install libcurl4-openssl-dev and libhiredis-dev and build again." >&2)

.PHONY: programs install uninstall deb dist

# What is installed: no examples.
programs: $(BUILD)/bin/cubind $(BUILD)/bin/cubinctl $(WORKER) $(LIBCUBIND) $(DROPIN) $(TRACEE) \
	$(ADAPTERS) $(STD_HEADERS)

install: all
	@$(PACKAGE_ENV) scripts/package/install.sh install $(INSTALL_ARGUMENTS)
	@$(SAY_WHAT_IS_LEFT_OUT)

uninstall:
	@$(PACKAGE_ENV) scripts/package/install.sh uninstall $(INSTALL_ARGUMENTS)

deb: all
	@scripts/packages.sh require deb
	@$(PACKAGE_ENV) scripts/package/deb.sh $(call quoted,$(DIST))

dist: all
	@$(PACKAGE_ENV) PYTHON=$(call quoted,$(PYTHON)) scripts/package/dist.sh $(call quoted,$(DIST))
