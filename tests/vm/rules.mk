# The oldest supported kernel, under QEMU.
.PHONY: test-vm

$(O)/obj/tests/vm/load_programs.o: | $(SKELETON)
$(O)/tests/vm/load_programs: $(O)/obj/tests/vm/load_programs.o $(O)/obj/agent/kernel/hooks.o
	@mkdir -p $(@D)
	$(call say,LINK,$@) $(LINK) $^ -lbpf -o $@

$(O)/tests/vm/launcher: tests/vm/launcher.c $(SIMGPU)/libcuda.so.1
	@mkdir -p $(@D)
	$(call say,CC,$<) $(CC) $(WARNINGS) -isystem $(SIMGPU_HEADERS) -O2 $^ -o $@

test-vm: ## Load every BPF program and run the agent on Debian's 6.1 kernel, under QEMU
	$(Q)scripts/deps vm
	$(Q)$(MAKE) --no-print-directory -j$$(nproc) all $(O)/tests/vm/load_programs \
		$(O)/tests/vm/launcher
	$(Q)LOCKSTEP_BUILD=$(abspath $(O)) LOCKSTEP_CACHE=$(CACHE) tests/vm/boot
