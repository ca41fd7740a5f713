# The load generator, which plays a fleet of agents from what a real one recorded.
$(O)/tests/load/fleet: $(call objects,$(wildcard tests/load/*.c)) $(O)/obj/libcollector.a \
		$(O)/obj/libcommon.a
	@mkdir -p $(@D)
	$(call say,LINK,$@) $(LINK) $^ $(COLLECTOR_LIBS) -o $@

fixtures: $(O)/tests/load/fleet
