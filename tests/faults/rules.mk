# Crashes, outages and full disks, against a real Kafka.
FAULTS := $(O)/tests/faults
FAULT_FIXTURES := $(FAULTS)/wanderer $(FAULTS)/libstepped_clock.so
FAULT_FLAGS = -std=gnu11 $(WARNINGS) $(CPPFLAGS) -O2 -g

.PHONY: test-faults
fixtures: $(FAULT_FIXTURES)

$(FAULTS)/wanderer: tests/faults/wanderer.c
	@mkdir -p $(@D)
	$(call say,CC,$<) $(CC) $(FAULT_FLAGS) -fno-optimize-sibling-calls $< -o $@

$(FAULTS)/libstepped_clock.so: tests/faults/stepped_clock.c
	@mkdir -p $(@D)
	$(call say,CC,$<) $(CC) $(FAULT_FLAGS) -shared -fPIC $< -o $@

test-faults: ## Kill, cut off and starve the programs, and count what is lost; ARGS goes to pytest
	$(Q)scripts/deps test
	$(Q)$(MAKE) --no-print-directory -j$$(nproc) all $(FAULT_FIXTURES) $(BENCH)/launch_loop
	$(Q)LOCKSTEP_BUILD=$(abspath $(O)) LOCKSTEP_CACHE=$(CACHE) $(VENV)/bin/pytest \
		$(or $(ARGS),tests/faults)
