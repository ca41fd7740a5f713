# Fills a store for the tests of the output formats. It is not profiled, so it may be sanitized.
$(O)/tests/outputs/store-batches: $(O)/obj/tests/outputs/store_batches.o \
		$(O)/obj/tests/unit/collector/batches.o $(O)/obj/libcollector.a $(O)/obj/libcommon.a
	@mkdir -p $(@D)
	$(call say,LINK,$@) $(LINK) $^ $(COLLECTOR_LIBS) -o $@

fixtures: $(O)/tests/outputs/store-batches
