# A program that uses lockstep.h, and one that uses only NVIDIA's NVTX headers.
MARKS_FLAGS = -std=gnu11 $(WARNINGS) $(CPPFLAGS) -O2 -g

fixtures: $(O)/tests/marks/marked $(O)/tests/marks/ranges

$(O)/tests/marks/marked: tests/marks/marked.c agent/inject/lockstep.h | $(LIBRARY)
	@mkdir -p $(@D)
	$(call say,CC,$@) $(CC) $(MARKS_FLAGS) $< -L$(O)/lib -llockstep \
		-Wl,-rpath,'$$ORIGIN/../../lib' -o $@

$(O)/tests/marks/ranges: tests/marks/ranges.c $(CUDA_HEADERS)/.ready
	@mkdir -p $(@D)
	$(call say,CC,$@) $(CC) $(MARKS_FLAGS) -isystem $(CUDA_HEADERS) $< -ldl -lpthread -o $@
