# Programs for the tests of sampling and of following processes. None has frame pointers.
SPINNER := $(O)/tests/processes
SPINNER_FLAGS := -std=gnu11 -D_GNU_SOURCE -I. $(WARNINGS) -O2 -fomit-frame-pointer \
	-fno-optimize-sibling-calls

fixtures: $(SPINNER)/spinner $(SPINNER)/first.so $(SPINNER)/second.so

$(SPINNER)/spinner: tests/processes/spinner.c tests/processes/spin.h
	@mkdir -p $(@D)
	$(call say,CC,$<) $(CC) $(SPINNER_FLAGS) $< -ldl -lpthread -o $@

$(SPINNER)/%.so: tests/processes/plugin.c tests/processes/spin.h
	@mkdir -p $(@D)
	$(call say,CC,$@) $(CC) $(SPINNER_FLAGS) -shared -fPIC -DPLUGIN_WORK=$*_work $< -o $@
