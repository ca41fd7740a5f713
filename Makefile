# Builds everything into $(O). `make help` lists the targets.
O ?= build
CACHE ?= $(or $(LOCKSTEP_CACHE),$(HOME)/.cache/lockstep)
VENV := $(CACHE)/venv
ARCH := $(shell uname -m)
Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-8s %s\n' '$(1)' '$(2)';)

CLANG ?= clang
BPFTOOL ?= $(or $(wildcard $(CACHE)/bpftool),$(shell command -v bpftool),/usr/sbin/bpftool)
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wno-format-truncation
CPPFLAGS += -D_GNU_SOURCE -I. -isystem $(O)/gen
C_FLAGS = -std=gnu11 $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(SANITIZE) -MD -MP
LINK = $(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) -Wl,--as-needed

COMMON_LIBS := -lmicrohttpd -lcurl -lrdkafka -lprotobuf-c -lzstd -ljansson -lxxhash -lunistring -lm -lpthread
AGENT_LIBS := -lbpf -ldw -lelf -llzma -lz -lZydis -lsupc++ $(COMMON_LIBS)
COLLECTOR_LIBS := -lsqlite3 -lpq -lyajl -lz $(COMMON_LIBS)

# A file whose name ends in another architecture is left out.
FOREIGN := $(patsubst %,\%_%.c,$(filter-out $(ARCH),x86_64 aarch64))
sources = $(filter-out $(FOREIGN) %/main.c,$(sort $(shell find $(1) -name '*.c' $(2))))
objects = $(patsubst %.c,$(O)/obj/%.o,$(1))

COMMON_PROTOS := $(wildcard common/*.proto)
COLLECTOR_PROTOS := $(wildcard collector/export/*/*.proto)
proto_objects = $(patsubst %.proto,$(O)/obj/gen/%.pb-c.o,$(1))
PROTO_HEADERS := $(patsubst %.proto,$(O)/gen/%.pb-c.h,$(COMMON_PROTOS) $(COLLECTOR_PROTOS))
COMMON_OBJS := $(call objects,$(call sources,common)) $(call proto_objects,$(COMMON_PROTOS))
AGENT_OBJS := $(call objects,$(call sources,agent,-not -path 'agent/inject/*'))
COLLECTOR_OBJS := $(call objects,$(call sources,collector)) \
	$(call proto_objects,$(COLLECTOR_PROTOS))

PROGRAMS := $(if $(wildcard agent/main.c),$(O)/bin/lockstep-agent) \
	$(if $(wildcard collector/main.c),$(O)/bin/lockstep-collector) \
	$(if $(wildcard collector/cli/main.c),$(O)/bin/lockstep)

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean help

all: $(PROGRAMS) ## Build the programs into build/bin and the library into build/lib

-include bpf/rules.mk agent/inject/rules.mk agent/nvml/rules.mk collector/*/rules.mk tests/rules.mk tests/*/rules.mk \
	scripts/rules.mk deploy/rules.mk deploy/package/rules.mk

$(O)/gen/%.pb-c.c $(O)/gen/%.pb-c.h: %.proto
	@mkdir -p $(O)/gen
	$(call say,PROTOC,$<) protoc-c --c_out=$(O)/gen $<

$(O)/obj/gen/%.o: $(O)/gen/%.c
	@mkdir -p $(@D)
	$(call say,CC,$<) $(CC) $(CPPFLAGS) $(CFLAGS) $(SANITIZE) -c $< -o $@

$(O)/obj/%.o: %.c | $(PROTO_HEADERS)
	@mkdir -p $(@D)
	$(call say,CC,$<) $(CC) $(C_FLAGS) -c $< -o $@

$(O)/obj/libcommon.a: $(COMMON_OBJS)
$(O)/obj/libagent.a: $(AGENT_OBJS)
$(O)/obj/libcollector.a: $(COLLECTOR_OBJS)
$(O)/obj/%.a:
	@mkdir -p $(@D)
	$(call say,AR,$@) rm -f $@ && $(AR) rcs $@ $^

$(O)/bin/lockstep-agent: $(O)/obj/agent/main.o $(O)/obj/libagent.a $(O)/obj/libcommon.a
	@mkdir -p $(@D)
	$(call say,LINK,$@) $(LINK) $^ $(AGENT_LIBS) -o $@

$(O)/bin/lockstep-collector: $(O)/obj/collector/main.o
$(O)/bin/lockstep: $(O)/obj/collector/cli/main.o
$(O)/bin/lockstep-collector $(O)/bin/lockstep: $(O)/obj/libcollector.a $(O)/obj/libcommon.a
	@mkdir -p $(@D)
	$(call say,LINK,$@) $(LINK) $(filter %.o,$^) $(filter %.a,$^) $(COLLECTOR_LIBS) -o $@

clean: ## Remove the build folder
	rm -rf $(O)

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.* ## \(.*\)/\1\t\2/p' $(filter-out %.d,$(MAKEFILE_LIST)) | expand -t 14

-include $(shell find $(O)/obj -name '*.d' 2>/dev/null)
