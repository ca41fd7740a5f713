# The flame graph's script becomes the bytes of an array.
$(O)/gen/collector/export/profile/flamegraph.js.inc: collector/export/profile/flamegraph.js
	@mkdir -p $(@D)
	$(call say,EMBED,$<) od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' > $@

# Like a generated header, it must exist before anything is compiled or linted.
PROTO_HEADERS += $(O)/gen/collector/export/profile/flamegraph.js.inc
