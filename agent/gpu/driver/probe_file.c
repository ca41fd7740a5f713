#include "agent/gpu/driver/probe_file.h"

#include <elf.h>
#include <stdlib.h>

#include "agent/probes/probe_site.h"
#include "common/log.h"

#define PAGE_BYTES 4096
/* A function that only forwards is short; this bounds the search for its jump. */
#define MAX_CODE_BYTES 256
#define PLT_STUB_BYTES 16
#define MAX_RELOCATIONS 4096

static bool is_entry_point(const struct probe_file *file, uint64_t address)
{
	struct symbol symbol;

	for (size_t i = 0; i < probe_table_rows; i++) {
		if (probe_table[i].library == file->library &&
		    !object__find_export(file->object, probe_table[i].symbol, &symbol) &&
		    symbol.address == address)
			return true;
	}
	return false;
}

/* The file's own function that a PLT stub leads to, or 0. */
static uint64_t follow_stub(struct object *object, uint64_t address)
{
	struct symbol relocations, symbols;
	uint8_t stub[PLT_STUB_BYTES];
	Elf64_Rela relocation;
	Elf64_Sym symbol;
	uint64_t slot;

	if (object__read(object, address, stub, sizeof(stub)))
		return 0;
	slot = probe_site__jump_slot(stub, sizeof(stub), address);
	if (!slot || object__find_section(object, ".rela.plt", &relocations) ||
	    object__find_section(object, ".dynsym", &symbols))
		return 0;
	for (size_t i = 0; i < MIN(relocations.size / sizeof(relocation), MAX_RELOCATIONS); i++) {
		if (object__read(object, relocations.address + i * sizeof(relocation), &relocation,
				 sizeof(relocation)))
			return 0;
		if (relocation.r_offset != slot)
			continue;
		if (object__read(object,
				 symbols.address + ELF64_R_SYM(relocation.r_info) * sizeof(symbol),
				 &symbol, sizeof(symbol)))
			return 0;
		return symbol.st_value;
	}
	return 0;
}

static bool jumps_to_entry_point(const struct probe_file *file, const uint8_t *code, size_t size,
				 uint64_t address)
{
	for (size_t i = 0; i < size; i++) {
		uint64_t target = probe_site__jump_target(code + i, size - i, address + i);

		if (target && target != address &&
		    (is_entry_point(file, target) ||
		     is_entry_point(file, follow_stub(file->object, target))))
			return true;
	}
	return false;
}

static void describe_text(union probe_cookie *cookie, struct object *object, uint64_t address)
{
	uint64_t page = address / PAGE_BYTES;
	struct symbol text;

	if (object__find_section(object, ".text", &text) || address - text.address >= text.size)
		return;
	cookie->pages_before = MIN(page - text.address / PAGE_BYTES, PROBE_MAX_TEXT_PAGES);
	cookie->pages_after =
		MIN((text.address + text.size - 1) / PAGE_BYTES - page + 1, PROBE_MAX_TEXT_PAGES);
}

static void add_point(struct probe_file *file, size_t row)
{
	struct probe_point point = {};
	uint8_t code[MAX_CODE_BYTES];
	struct probe_site site;
	struct symbol symbol;
	size_t size;

	if (object__find_export(file->object, probe_table[row].symbol, &symbol))
		return;
	size = MIN(symbol.size, sizeof(code));
	if (object__read(file->object, symbol.address, code, size))
		return;
	site = probe_site__choose(code, size);
	/* A return probe finds the return address at the top of the stack. */
	if (probe_library__blocks(file->library) && site.stack_bytes)
		site = (struct probe_site){};
	if (object__address_to_offset(file->object, symbol.address + site.offset, &point.offset))
		return;
	for (size_t i = 0; i < file->count; i++) {
		if (file->points[i].offset == point.offset)
			return; /* another name for the same function */
	}
	point.cookie.function = row;
	point.cookie.shape = probe_table[row].shape;
	point.cookie.stack_bytes = site.stack_bytes;
	point.cookie.stepped = !site.emulated;
	point.cookie.forwards = !probe_library__blocks(file->library) &&
				jumps_to_entry_point(file, code, size, symbol.address);
	describe_text(&point.cookie, file->object, symbol.address + site.offset);
	file->points[file->count++] = point;
	log_debug("gpu: %s in %s is probed %u bytes in, %s", probe_table[row].symbol,
		  object__name(file->object), site.offset,
		  site.emulated ? "emulated" : "single-stepped");
}

struct probe_file *probe_file__new(struct object *object, enum probe_library library)
{
	struct probe_file *file =
		calloc(1, sizeof(*file) + probe_table_rows * sizeof(*file->points));

	if (!file)
		return NULL;
	object__hold(object);
	file->object = object;
	file->library = library;
	for (size_t row = 0; row < probe_table_rows; row++) {
		if (probe_table[row].library == library)
			add_point(file, row);
	}
	return file;
}

void probe_file__free(struct probe_file *file)
{
	if (!file)
		return;
	object__drop(file->object);
	free(file);
}
