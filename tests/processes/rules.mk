# Programs for the tests of sampling and of following processes. None has frame pointers.
SPINNER := $(O)/tests/processes
SPINNER_FLAGS := -std=gnu11 -D_GNU_SOURCE -I. $(WARNINGS) -O2 -fomit-frame-pointer \
	-fno-optimize-sibling-calls

fixtures: $(SPINNER)/spinner $(SPINNER)/first.so $(SPINNER)/second.so $(SPINNER)/large.so

$(SPINNER)/spinner: tests/processes/spinner.c tests/processes/spin.h
	@mkdir -p $(@D)
	$(call say,CC,$<) $(CC) $(SPINNER_FLAGS) $< -ldl -lpthread -o $@

$(SPINNER)/%.so: tests/processes/plugin.c tests/processes/spin.h
	@mkdir -p $(@D)
	$(call say,CC,$@) $(CC) $(SPINNER_FLAGS) -shared -fPIC $(PLUGIN_FLAGS) \
		-DPLUGIN_WORK=$*_work $< -o $@

# As in many wheels, its code is in the first segment, which the kernel places and may align.
$(SPINNER)/large.so: PLUGIN_FLAGS := -DPLUGIN_ROOM=5000000 -Wl,-z,noseparate-code
