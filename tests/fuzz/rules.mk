# libFuzzer targets, one program per tests/fuzz/SIDE/fuzz_NAME.c, under ASan and UBSan.
FUZZ_TARGETS := $(patsubst tests/fuzz/%.c,%,$(wildcard tests/fuzz/*/fuzz_*.c))
FUZZ_SEEDS := $(addprefix $(O)/tests/stacks/,libfull.so libmini.so libplain-linked.so libskewed.so scenes)

.PHONY: test-fuzz

$(O)/targets/agent/%: $(O)/obj/tests/fuzz/agent/%.o $(O)/obj/tests/fuzz/fuzz.o $(O)/obj/libagent.a \
		$(O)/obj/libcommon.a
	@mkdir -p $(@D)
	$(call say,LINK,$@) $(LINK) -fsanitize=fuzzer $^ $(AGENT_LIBS) -o $@

$(O)/targets/collector/%: $(O)/obj/tests/fuzz/collector/%.o $(O)/obj/tests/fuzz/fuzz.o \
		$(O)/obj/tests/fuzz/collector/readers.o $(O)/obj/tests/unit/collector/batches.o \
		$(O)/obj/libcollector.a $(O)/obj/libcommon.a
	@mkdir -p $(@D)
	$(call say,LINK,$@) $(LINK) -fsanitize=fuzzer $^ $(COLLECTOR_LIBS) -o $@

fuzz/%: $(O)/targets/%
	$(Q)tests/fuzz/run $< $(FUZZ_SECONDS)

# gcc's build checks the warnings, and clang names them differently.
test-fuzz: $(FUZZ_SEEDS) ## Run each fuzz target briefly; FUZZ_SECONDS=600 runs each that long
	$(Q)scripts/deps fuzz
	$(Q)LOCKSTEP_BUILD=$(abspath $(O)) $(MAKE) --no-print-directory -k -j$$(nproc) O=$(O)/fuzz \
		CC='$(CLANG)' CFLAGS='-O1 -gline-tables-only' WARNINGS=-w \
		SANITIZE='-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all' \
		$(addprefix fuzz/,$(FUZZ_TARGETS))
