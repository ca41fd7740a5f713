# Only driver.c includes NVIDIA's nvml.h.
$(O)/obj/agent/nvml/driver.o: CPPFLAGS += -isystem $(CUDA_HEADERS)
$(O)/obj/agent/nvml/driver.o: $(CUDA_HEADERS)/.ready
