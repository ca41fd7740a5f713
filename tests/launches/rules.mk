# A program that launches the moment it has loaded libcuda, and a driver whose entry points nest.
LAUNCHES := $(O)/tests/launches
LAUNCHES_FLAGS = -std=gnu11 $(WARNINGS) $(CPPFLAGS) -O2 -g

fixtures: $(LAUNCHES)/launcher $(LAUNCHES)/launcher-runpath $(LAUNCHES)/nested/libcuda.so.1

$(LAUNCHES)/launcher-runpath: LAUNCHES_FLAGS += -Wl,-rpath,'$$ORIGIN/nested'
$(LAUNCHES)/launcher $(LAUNCHES)/launcher-runpath: tests/launches/launcher.c
	@mkdir -p $(@D)
	$(call say,CC,$@) $(CC) $(LAUNCHES_FLAGS) $< -ldl -lpthread -o $@

$(LAUNCHES)/nested/libcuda.so.1: tests/launches/nested_driver.c
	@mkdir -p $(@D)
	$(call say,CC,$@) $(CC) $(LAUNCHES_FLAGS) -fcf-protection -shared -fPIC $< -o $@
