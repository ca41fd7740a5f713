# Programs and libraries with known call graphs, built in each way that matters to the unwinder.
STACKS_OUT := $(O)/tests/stacks
STACKS_FLAGS := -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -O2 -fomit-frame-pointer
STACKS_SOURCES := tests/stacks/scenes.c tests/stacks/bare_$(ARCH).S
STACKS_PROGRAMS := $(addprefix $(STACKS_OUT)/,scenes scenes-static scenes-frame-pointers)
STACKS_LIBRARIES := $(addprefix $(STACKS_OUT)/,libfull.so libskewed.so libother.so libplain.so)

fixtures: $(STACKS_PROGRAMS) $(STACKS_LIBRARIES) \
	$(addprefix $(STACKS_OUT)/,libfull-linked.so libplain-linked.so libmini.so)

$(STACKS_OUT)/scenes: VARIANT := -Wl,-z,lazy
$(STACKS_OUT)/scenes-static: VARIANT := -DSTATIC -static -Wl,--no-eh-frame-hdr
$(STACKS_OUT)/scenes-frame-pointers: VARIANT := -fno-omit-frame-pointer \
	-fno-asynchronous-unwind-tables
$(STACKS_PROGRAMS): $(STACKS_SOURCES)
	@mkdir -p $(@D)
	$(call say,CC,$@) $(CC) $(STACKS_FLAGS) $(VARIANT) $^ -pthread -o $@

$(STACKS_OUT)/libskewed.so: VARIANT := -Wl,-Ttext-segment=0x200000,--section-start=.text=0x345670
$(STACKS_OUT)/libother.so: VARIANT := -Dlibrary_inner=other_inner
$(STACKS_OUT)/libplain.so: VARIANT := -Wl,--build-id=none,--hash-style=sysv
$(STACKS_LIBRARIES): tests/stacks/library.c
	@mkdir -p $(@D)
	$(call say,CC,$@) $(CC) $(STACKS_FLAGS) -shared -fPIC -Wl,--build-id $(VARIANT) $< -o $@

$(STACKS_OUT)/%.debug: $(STACKS_OUT)/%.so
	$(call say,OBJCOPY,$@) objcopy --only-keep-debug $< $@

$(STACKS_OUT)/%-linked.so: $(STACKS_OUT)/%.so $(STACKS_OUT)/%.debug
	$(call say,OBJCOPY,$@) objcopy --strip-all --add-gnu-debuglink=$(word 2,$^) $< $@

$(STACKS_OUT)/libmini.so: $(STACKS_OUT)/libfull.so $(STACKS_OUT)/libfull.debug
	$(Q)xz -c $(word 2,$^) > $@.xz
	$(call say,OBJCOPY,$@) objcopy --strip-all --add-section .gnu_debugdata=$@.xz $< $@
