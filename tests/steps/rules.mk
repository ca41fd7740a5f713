# The period detector as a filter, for sequences from real traces.
fixtures: $(O)/tests/steps/find_steps

$(O)/tests/steps/find_steps: tests/steps/find_steps.c agent/steps/period.c agent/steps/period.h
	@mkdir -p $(@D)
	$(call say,CC,$<) $(CC) -std=gnu11 $(WARNINGS) $(CPPFLAGS) -O2 $(filter %.c,$^) -o $@
