# Unit tests, one program per tests/unit/SIDE/test_NAME.c, and the end-to-end tests.
UNIT_SOURCES := $(sort $(wildcard tests/unit/*/test_*.c))
UNIT_TESTS := $(patsubst tests/unit/%.c,$(O)/unit/%,$(UNIT_SOURCES))
# Any other file in a side's folder is a helper that its tests may use.
unit_helpers = $(call objects,$(filter-out $(UNIT_SOURCES),$(wildcard tests/unit/$(1)/*.c)))

# Most tests load BPF programs. With `SUDO=`, or no sudo, a user's run skips those.
SUDO ?= $(if $(filter 0,$(shell id -u)),,$(shell command -v sudo))
E2E_ENV = LOCKSTEP_BUILD=$(abspath $(O))
ifneq ($(SUDO),)
E2E_ENV := $(SUDO) --preserve-env=LOCKSTEP_TRACES,LOCKSTEP_PATIENCE env $(E2E_ENV) \
	PATH="$$PATH:/usr/sbin" LOCKSTEP_CACHE=$(CACHE) PYENV_ROOT="$${PYENV_ROOT:-$$HOME/.pyenv}" \
	PYTHONDONTWRITEBYTECODE=1 PYTEST_ADDOPTS='-p no:cacheprovider'
endif

.PHONY: test test-unit test-asan test-e2e fixtures

$(O)/obj/libunit-common.a: $(call unit_helpers,common)
$(O)/obj/libunit-agent.a: $(call unit_helpers,agent)
$(O)/obj/libunit-collector.a: $(call unit_helpers,collector)
UNIT_COMMON := $(O)/obj/libunit-common.a $(O)/obj/libcommon.a

$(O)/unit/common/%: $(O)/obj/tests/unit/common/%.o $(UNIT_COMMON)
	@mkdir -p $(@D)
	$(call say,LINK,$@) $(LINK) $^ -lcmocka $(COMMON_LIBS) -o $@

$(O)/unit/agent/%: $(O)/obj/tests/unit/agent/%.o $(O)/obj/libunit-agent.a \
		$(O)/obj/libagent.a $(UNIT_COMMON)
	@mkdir -p $(@D)
	$(call say,LINK,$@) $(LINK) $^ -lcmocka $(AGENT_LIBS) -o $@

$(O)/unit/collector/%: $(O)/obj/tests/unit/collector/%.o $(O)/obj/libunit-collector.a \
		$(O)/obj/libcollector.a $(UNIT_COMMON)
	@mkdir -p $(@D)
	$(call say,LINK,$@) $(LINK) $^ -lcmocka $(COLLECTOR_LIBS) -o $@

# Each tests/*/rules.mk adds the programs that its tests run as prerequisites of this target.
fixtures:

test: ## Install what the tests need, build, and run the unit and end-to-end tests
	$(Q)scripts/deps test
	$(Q)$(MAKE) --no-print-directory -j$$(nproc) all fixtures $(UNIT_TESTS)
	$(Q)$(MAKE) --no-print-directory -j1 test-unit test-e2e

test-unit: $(UNIT_TESTS) fixtures ## Run the unit tests
	$(Q)status=0; for test in $(UNIT_TESTS); do \
		LOCKSTEP_BUILD=$(abspath $(O)) $$test || status=1; done; exit $$status

test-asan: ## Run the unit tests under AddressSanitizer and UndefinedBehaviorSanitizer
	$(Q)$(MAKE) --no-print-directory -j$$(nproc) O=$(O)/asan CFLAGS='-O1 -g' \
		SANITIZE='-fsanitize=address,undefined -fno-sanitize-recover=all' test-unit

test-e2e: all fixtures ## Run the end-to-end tests; ARGS goes to pytest
	$(if $(SUDO),@echo 'Loading BPF programs needs root; give make SUDO= to skip those tests.')
	$(Q)$(E2E_ENV) $(VENV)/bin/pytest $(or $(ARGS),tests/e2e)
