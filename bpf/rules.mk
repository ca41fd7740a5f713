# Every bpf/*.bpf.c is linked into one object, which the agent embeds as lockstep.skel.h.
BPF_ARCH := $(patsubst aarch64,arm64,$(patsubst x86_64,x86,$(ARCH)))
BPF_OBJS := $(patsubst %.c,$(O)/obj/%.o,$(sort $(wildcard bpf/*.bpf.c)))
BPF_FLAGS := -target bpf -mcpu=v3 -std=gnu11 -O2 -g -Wall -Wextra -Wno-unused-parameter -Werror \
	-D__TARGET_ARCH_$(BPF_ARCH) -I. -idirafter /usr/include/$(ARCH)-linux-gnu -MD -MP
SKELETON := $(O)/gen/lockstep.skel.h

$(BPF_OBJS): $(O)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(call say,BPF,$<) $(CLANG) $(BPF_FLAGS) -c $< -o $@

$(O)/obj/bpf/lockstep.o: $(BPF_OBJS)
	$(call say,BPFLINK,$@) $(BPFTOOL) gen object $@ $^

# bpftool names the types of global variables, but does not define them.
SKELETON_TYPES := bpf/collective_records.h bpf/launch_records.h
# The analyzer cannot see that libbpf frees what the generated code allocates, hence NOLINT.
$(SKELETON): $(O)/obj/bpf/lockstep.o bpf/rules.mk
	@mkdir -p $(@D)
	$(call say,SKELETON,$@) printf '#include "%s"\n' $(SKELETON_TYPES) > $@
	$(Q)echo '// NOLINTBEGIN' >> $@
	$(Q)$(BPFTOOL) gen skeleton $< name lockstep_bpf >> $@
	$(Q)echo '// NOLINTEND' >> $@

$(AGENT_OBJS) $(O)/obj/agent/main.o: | $(SKELETON)
