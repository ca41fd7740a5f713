# check_layout.c is compiled by its test, once for each interpreter's headers.
$(O)/tests/python/decode_lines: tests/python/decode_lines.c agent/python/lines.c common/vector.c \
		agent/python/lines.h
	@mkdir -p $(@D)
	$(call say,CC,$@) $(CC) -std=gnu11 $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(filter %.c,$^) -o $@

fixtures: $(O)/tests/python/decode_lines
