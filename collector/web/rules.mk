# The page is bundled into $(O)/gen/web, which views/assets.c takes into the programs.
# WEB_BUNDLE=DIR copies a ready bundle instead, for a build with no Node or no network.
WEB_SOURCES := $(shell find collector/web/src -type f -not -name schema.d.ts) \
	$(addprefix collector/web/,build.js package-lock.json tsconfig.json) collector/api/openapi.yaml
WEB_STAMP := $(O)/gen/web/.built

.PHONY: web lint-web format-web

web: $(WEB_STAMP) ## Bundle only the web page, into build/gen/web

$(WEB_STAMP): $(if $(WEB_BUNDLE),$(wildcard $(WEB_BUNDLE)/*),$(WEB_SOURCES))
	@mkdir -p $(@D)
ifdef WEB_BUNDLE
	$(call say,COPY,$(WEB_BUNDLE)) cp $(WEB_BUNDLE)/* $(@D)
else
	$(call say,BUNDLE,collector/web) packages=$$(scripts/npm-packages build) && \
		NODE_PATH=$$packages node collector/web/build.js $(@D)
endif
	@touch $@

$(O)/obj/collector/views/assets.o: $(WEB_STAMP)
$(O)/obj/collector/views/assets.o: private C_FLAGS += -Wa,-I$(O)/gen/web

# The linters and editors look for packages beside the sources, and for the API's types among them.
WEB_TOOLS = packages=$$(scripts/npm-packages lint) && cd collector/web && \
	ln -sfnT $$packages node_modules && PATH=$$packages/.bin:$$PATH

lint-web:
	$(call say,ESLINT,web) $(WEB_TOOLS) && \
		openapi-typescript ../api/openapi.yaml > src/schema.d.ts && tsc && \
		prettier --log-level warn --check . && \
		cd .. && eslint --max-warnings 0 -c web/eslint.config.js .

format-web:
	$(Q)$(WEB_TOOLS) && prettier --log-level warn --write .
