# The benchmarks and their workloads.
BENCH := $(O)/tests/bench
BENCH_PROGRAMS := $(BENCH)/launch_loop $(BENCH)/kernel_loop $(BENCH)/diagnose_loop $(BENCH)/large_capture

.PHONY: bench
fixtures: $(BENCH_PROGRAMS)

$(BENCH)/launch_loop: tests/bench/launch_loop.c common/clock.c $(O)/tests/simgpu/libcuda.so.1
	@mkdir -p $(@D)
	$(call say,CC,$<) $(CC) $(filter-out -MD -MP,$(SIMGPU_FLAGS)) $^ \
		-Wl,-rpath,'$$ORIGIN/../simgpu' -o $@

$(BENCH)/kernel_loop: tests/bench/kernel_loop.c common/clock.c
	@mkdir -p $(@D)
	$(call say,CC,$<) $(CC) -std=gnu11 $(WARNINGS) $(CPPFLAGS) -O2 $^ -o $@

$(BENCH)/large_capture: $(O)/obj/tests/bench/large_capture.o \
		$(O)/obj/tests/unit/collector/batches.o $(O)/obj/libcollector.a $(O)/obj/libcommon.a
	@mkdir -p $(@D)
	$(call say,LINK,$@) $(LINK) $^ $(COLLECTOR_LIBS) -o $@

$(BENCH)/diagnose_loop: $(O)/obj/tests/bench/diagnose_loop.o $(O)/obj/libcollector.a \
		$(O)/obj/libcommon.a
	@mkdir -p $(@D)
	$(call say,LINK,$@) $(LINK) $^ $(COLLECTOR_LIBS) -o $@

bench: ## Measure the costs in docs/performance.md; ARGS names some of the benchmarks
	$(Q)scripts/deps test bench
	$(Q)$(MAKE) --no-print-directory -j$$(nproc) all fixtures
	$(Q)LOCKSTEP_BUILD=$(abspath $(O)) PYTHONPATH=tests/e2e:tests/simgpu \
		$(VENV)/bin/python tests/bench/main.py $(ARGS)
