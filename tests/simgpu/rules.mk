# The simulated GPU: stand-ins for libcuda, libcupti and libnccl in $(O)/tests/simgpu.
SIMGPU := $(O)/tests/simgpu
SIMGPU_HEADERS := $(O)/gen/cuda-tests
SIMGPU_LIBS := $(SIMGPU)/libcuda.so.1 $(SIMGPU)/libcupti.so.13 $(SIMGPU)/libnccl.so.2 \
	$(SIMGPU)/nvml/libnvidia-ml.so.1
# Like the real ones, they have no frame pointers.
SIMGPU_FLAGS = -std=gnu11 $(WARNINGS) $(CPPFLAGS) -isystem $(SIMGPU_HEADERS) -O2 -fPIC \
	-fomit-frame-pointer -MD -MP
simgpu_objects = $(call objects,$(call sources,tests/simgpu/$(1)))

.PHONY: simgpu
fixtures: simgpu
simgpu: $(SIMGPU_LIBS) $(SIMGPU)/libcuda.so

$(SIMGPU_HEADERS)/.ready: scripts/cuda-headers
	$(call say,HEADERS,$(@D)) LOCKSTEP_CACHE=$(CACHE) $< --tests $(@D) && touch $@

$(O)/obj/tests/simgpu/%.o: tests/simgpu/%.c $(SIMGPU_HEADERS)/.ready
	@mkdir -p $(@D)
	$(call say,CC,$<) $(CC) $(SIMGPU_FLAGS) -c $< -o $@

$(SIMGPU)/libcuda.so.1: $(call simgpu_objects,cuda)
$(SIMGPU)/libcupti.so.13: $(call simgpu_objects,cupti)
$(SIMGPU)/libnccl.so.2: $(call simgpu_objects,nccl) $(SIMGPU)/libcuda.so.1
$(SIMGPU)/nvml/libnvidia-ml.so.1: $(call simgpu_objects,nvml)
$(SIMGPU_LIBS): tests/simgpu/exports.map
	@mkdir -p $(@D)
	$(call say,LINK,$@) $(CC) -shared -s -Wl,-soname,$(@F),--build-id,-z,defs,-z,nodelete \
		-Wl,--version-script,tests/simgpu/exports.map,-rpath,'$$ORIGIN' \
		$(filter-out %.map,$^) -ldl -lpthread -o $@

$(SIMGPU)/libcuda.so: $(SIMGPU)/libcuda.so.1
	$(Q)ln -sf $(<F) $@

# A threaded workload, and the library with it, under ThreadSanitizer.
fixtures: $(SIMGPU)/tsan/launch_threads $(SIMGPU)/tsan/liblockstep.so

$(SIMGPU)/tsan/launch_threads: tests/simgpu/launch_threads.c $(SIMGPU)/libcuda.so.1 \
		$(SIMGPU)/libnccl.so.2 $(CUDA_HEADERS)/.ready
	@mkdir -p $(@D)
	$(call say,CC,$<) $(CC) $(SIMGPU_FLAGS) -isystem $(CUDA_HEADERS) -g -fsanitize=thread \
		$(filter tests/%.c $(SIMGPU)/lib%,$^) -Wl,-rpath,'$$ORIGIN/..' -o $@

$(SIMGPU)/tsan/liblockstep.so: $(LIBRARY_SOURCES) $(wildcard agent/inject/*.h) $(CUDA_HEADERS)/.ready
	@mkdir -p $(@D)
	$(call say,CC,$@) $(CC) $(LIBRARY_FLAGS) -fsanitize=thread $(LIBRARY_SOURCES) $(LIBRARY_LINK) -o $@
