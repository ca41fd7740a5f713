# liblockstep.so. It runs inside workloads, so it links only libc and is never sanitised by
# $(SANITIZE). libdl and libpthread are parts of libc that were separate files before glibc 2.34.
LIBRARY := $(O)/lib/liblockstep.so
CUDA_HEADERS := $(O)/gen/cuda
LIBRARY_SOURCES := $(call sources,agent/inject)
LIBRARY_FLAGS = -std=gnu11 $(WARNINGS) $(CPPFLAGS) -isystem $(CUDA_HEADERS) $(CFLAGS) -fPIC \
	-fvisibility=hidden -include agent/inject/glibc_$(ARCH).h
LIBRARY_LINK = -shared -Wl,-soname,liblockstep.so,--build-id,-z,defs,-z,nodelete,-z,now,-Bsymbolic \
	-Wl,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0

all: $(LIBRARY)

$(CUDA_HEADERS)/.ready: scripts/cuda-headers
	$(call say,HEADERS,$(@D)) LOCKSTEP_CACHE=$(CACHE) $< $(@D) && touch $@

$(O)/obj/agent/inject/%.o: agent/inject/%.c $(CUDA_HEADERS)/.ready
	@mkdir -p $(@D)
	$(call say,CC,$<) $(CC) $(LIBRARY_FLAGS) -MD -MP -c $< -o $@

$(LIBRARY): $(call objects,$(LIBRARY_SOURCES))
	@mkdir -p $(@D)
	$(call say,LINK,$@) $(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARY_LINK) -o $@
