# For the tests of waits.
fixtures: $(O)/tests/waits/switcher.so

$(O)/tests/waits/switcher.so: tests/waits/switcher.c
	@mkdir -p $(@D)
	$(call say,CC,$<) $(CC) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -O2 -shared -fPIC \
		-fno-optimize-sibling-calls $< -o $@
