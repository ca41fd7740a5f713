# Set-up, the demo and the linters.
CLANG_FORMAT ?= clang-format-14
CLANG_TIDY ?= clang-tidy-14

files = $(patsubst ./%,%,$(sort $(shell find . \( -name '.?*' -o -path './build*' -o -path './$(O)' \
	-o -name build -o -path ./demo \) -prune -o -type f \( $(1) \) -print)))
C_FILES = $(call files,-name '*.[ch]')
# Python outside tests/ is typed.
TYPED_FILES = $(filter-out tests/%,$(call files,-name '*.py'))
SHELL_FILES = $(shell grep -lE '^\#!.*(bash|/sh)' .ci/* $(call files,-perm -u+x -not -name '*.py'))

.PHONY: deps demo docs lint lint-format lint-python lint-shell lint-tidy format

deps: ## Install what the build needs, on Debian or Ubuntu
	$(Q)scripts/deps build

demo: ## Install what is needed, build, and profile a small multi-rank job into demo/
	$(Q)scripts/deps build
	$(Q)$(MAKE) --no-print-directory -j$$(nproc) all simgpu
	$(Q)LOCKSTEP_BUILD=$(abspath $(O)) scripts/demo

docs: all ## Write docs/options.md from the programs' option tables
	$(Q)scripts/option-reference $(O)/bin >docs/options.md

lint: ## Install and run every linter; `make tidy/FILE` runs clang-tidy on one file
	$(Q)scripts/deps lint
	$(Q)$(MAKE) --no-print-directory -j$$(nproc) -k -Otarget lint-format lint-python lint-shell \
		lint-web lint-tidy

lint-format:
	$(call say,FORMAT,C) $(CLANG_FORMAT) --dry-run -Werror $(C_FILES)

lint-python:
	$(call say,RUFF,Python) $(VENV)/bin/ruff format -q --check . && $(VENV)/bin/ruff check -q .
	$(if $(TYPED_FILES),$(call say,MYPY,Python) $(VENV)/bin/mypy $(TYPED_FILES))

lint-shell:
	$(call say,SHELL,scripts) shellcheck $(SHELL_FILES) $(call files,-name '*.bash')

lint-tidy:
	$(Q)$(MAKE) --no-print-directory $(addprefix tidy/,$(filter-out $(FOREIGN) %.h,$(C_FILES)))

TIDY_FLAGS = -std=gnu11 $(CPPFLAGS) -isystem $(SIMGPU_HEADERS)
tidy/%.bpf.c: TIDY_FLAGS = $(filter-out -MD -MP,$(BPF_FLAGS))
tidy/%: % | $(PROTO_HEADERS) $(SKELETON) $(SIMGPU_HEADERS)/.ready
	$(call say,TIDY,$<) report=$$($(CLANG_TIDY) --quiet $< -- $(TIDY_FLAGS) 2>&1) || \
		{ echo "$$report"; exit 1; }

format: ## Format the C, Python and web files
	$(Q)scripts/deps lint
	$(Q)$(CLANG_FORMAT) -i $(C_FILES)
	$(Q)$(VENV)/bin/ruff check -q --select I --fix . && $(VENV)/bin/ruff format -q .
	$(Q)$(MAKE) --no-print-directory format-web
