#include "agent/stacks/eh_frame.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <errno.h>
#include <string.h>

#include "common/vector.h"

#define MAX_ENTRY_BYTES (1U << 20)
#define MAX_UNINDEXED_BYTES (32U << 20)
#define ROWS_PER_READ 256
#define MAX_PIVOTS 4096
#define FORMAT_MASK 0x0f
#define BASE_MASK 0x70

/* Both are relative to eh_frame.base. */
struct row {
	int32_t function, fde;
};

struct eh_frame {
	uint64_t base, table; /* addresses */
	size_t count;
	VECTOR(struct row) rows; /* only if the file has no table */
	bool damaged;
	/* The functions that the search has compared with, as a binary heap from 1; 0 if unread. */
	size_t pivot_count;
	int32_t *pivots;
};

static const unsigned char ident[EI_NIDENT] = { [EI_CLASS] = ELFCLASS64, [EI_DATA] = ELFDATA2LSB };

/* 0 for a format that compilers do not use here. */
static size_t encoded_bytes(uint8_t encoding)
{
	switch (encoding & FORMAT_MASK) {
	case DW_EH_PE_udata4:
	case DW_EH_PE_sdata4:
		return 4;
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return 8;
	default:
		return 0;
	}
}

static uint64_t decode(const uint8_t *data, uint8_t encoding)
{
	uint64_t value = 0;

	memcpy(&value, data, encoded_bytes(encoding));
	return (encoding & FORMAT_MASK) == DW_EH_PE_sdata4 ? (uint64_t)(int32_t)value : value;
}

static uint8_t address_encoding(const Dwarf_CIE *cie)
{
	size_t at = 0;

	if (cie->augmentation[0] != 'z')
		return DW_EH_PE_absptr;
	for (const char *c = cie->augmentation + 1; *c && at < cie->augmentation_data_size; c++) {
		if (*c == 'R')
			return cie->augmentation_data[at];
		if (*c == 'P')
			at += encoded_bytes(cie->augmentation_data[at]);
		at += *c == 'P' || *c == 'L';
	}
	return DW_EH_PE_absptr;
}

static int function_of(Elf_Data *section, uint64_t address, const Dwarf_FDE *fde, struct range *out)
{
	Dwarf_CFI_Entry cie;
	Dwarf_Off next;
	uint8_t encoding;
	size_t bytes;

	if (dwarf_next_cfi(ident, section, true, fde->CIE_pointer, &next, &cie) ||
	    !dwarf_cfi_cie_p(&cie))
		return -EBADMSG;
	encoding = address_encoding(&cie.cie);
	bytes = encoded_bytes(encoding);
	if (!bytes || fde->end - fde->start < (ptrdiff_t)(2 * bytes))
		return -EBADMSG;
	out->start = decode(fde->start, encoding);
	if ((encoding & BASE_MASK) == DW_EH_PE_pcrel)
		out->start += address + (fde->start - (const uint8_t *)section->d_buf);
	out->end = out->start + decode(fde->start + bytes, encoding);
	return 0;
}

static int compare_rows(const void *a, const void *b)
{
	return COMPARE(((const struct row *)a)->function, ((const struct row *)b)->function);
}

/* Static programs are often linked without a search table. */
static int build_table(struct eh_frame *index, const struct elf_file *file)
{
	const Elf64_Shdr *header = elf_file__section_named(file, ".eh_frame");
	Elf_Data section = { 0 };
	Dwarf_CFI_Entry entry;
	struct range function;
	Dwarf_Off next;
	int err;

	if (!header || !header->sh_size || header->sh_size > MAX_UNINDEXED_BYTES)
		return 0;
	section.d_size = header->sh_size;
	section.d_buf = malloc(section.d_size);
	if (!section.d_buf)
		return -ENOMEM;
	index->base = header->sh_addr;
	err = elf_file__read(file, header->sh_offset, section.d_buf, section.d_size);
	for (Dwarf_Off at = 0; !err && !dwarf_next_cfi(ident, &section, true, at, &next, &entry);
	     at = next) {
		if (dwarf_cfi_cie_p(&entry))
			continue;
		err = function_of(&section, index->base, &entry.fde, &function);
		if (!err && function.end > function.start)
			err = vector__push(&index->rows,
					   (struct row){ (int32_t)(function.start - index->base),
							 (int32_t)at });
	}
	free(section.d_buf);
	index->count = index->rows.count;
	if (index->count)
		qsort(index->rows.items, index->count, sizeof(struct row), compare_rows);
	return err;
}

struct eh_frame *eh_frame__new(const struct elf_file *file)
{
	const Elf64_Phdr *segment = elf_file__segment_of_type(file, PT_GNU_EH_FRAME);
	struct eh_frame *index = calloc(1, sizeof(*index));
	struct {
		uint8_t version, section_encoding, count_encoding, table_encoding;
		uint32_t section, count;
	} header;

	if (!index)
		return NULL;
	if (segment && !elf_file__read_at(file, segment->p_vaddr, &header, sizeof(header)) &&
	    header.version == 1 && encoded_bytes(header.section_encoding) == 4 &&
	    header.count_encoding == DW_EH_PE_udata4 &&
	    header.table_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4)) {
		index->base = segment->p_vaddr;
		index->table = segment->p_vaddr + sizeof(header);
		index->count = header.count;
		index->pivot_count = MIN(2 * index->count / ROWS_PER_READ + 1, MAX_PIVOTS);
		index->pivots = calloc(index->pivot_count, sizeof(*index->pivots));
		if (!index->pivots)
			index->pivot_count = 0;
	} else {
		index->damaged = build_table(index, file) ||
				 (segment && segment->p_filesz > sizeof(header) && !index->count);
	}
	return index;
}

void eh_frame__free(struct eh_frame *index)
{
	if (!index)
		return;
	vector__free(&index->rows);
	free(index->pivots);
	free(index);
}

size_t eh_frame__bytes(const struct eh_frame *index)
{
	return sizeof(*index) + index->rows.capacity * sizeof(struct row) +
	       index->pivot_count * sizeof(*index->pivots);
}

static int read_rows(const struct eh_frame *index, const struct elf_file *file, size_t first,
		     struct row *rows, size_t count)
{
	if (!index->rows.count)
		return elf_file__read_at(file, index->table + first * sizeof(*rows), rows,
					 count * sizeof(*rows));
	memcpy(rows, index->rows.items + first, count * sizeof(*rows));
	return 0;
}

static int read_pivot(const struct eh_frame *index, const struct elf_file *file, size_t node,
		      size_t middle, struct row *row)
{
	int err;

	row->function = node < index->pivot_count ? index->pivots[node] : 0;
	if (row->function)
		return 0;
	err = read_rows(index, file, middle, row, 1);
	if (!err && node < index->pivot_count)
		index->pivots[node] = row->function;
	return err;
}

/* Finds the last FDE that starts at or before an address, and where the next one starts. */
static int search(const struct eh_frame *index, const struct elf_file *file, uint64_t address,
		  uint64_t *fde, uint64_t *next_start)
{
	int64_t key = (int64_t)(address - index->base);
	size_t low = 0, high = index->count, node = 1, above;
	struct row rows[ROWS_PER_READ];

	if (!high)
		return index->damaged ? -EBADMSG : -ENOENT;
	while (high - low > ROWS_PER_READ) {
		size_t middle = (low + high) / 2;

		if (read_pivot(index, file, node, middle, rows))
			return -EBADMSG;
		node = 2 * node + (rows[0].function <= key);
		if (rows[0].function <= key) {
			low = middle;
		} else {
			high = middle;
			*next_start = index->base + rows[0].function;
		}
	}
	if (read_rows(index, file, low, rows, high - low))
		return -EBADMSG;
	above = FIRST_ABOVE(rows, high - low, function, key);
	if (above < high - low)
		*next_start = index->base + rows[above].function;
	if (!above)
		return -ENOENT;
	*fde = index->base + rows[above - 1].fde;
	return 0;
}

static int read_excerpt(const struct elf_file *file, uint64_t fde, struct excerpt *out)
{
	struct {
		uint32_t length, cie_distance;
	} head;
	uint32_t cie_length, cie_bytes, fde_bytes;
	Dwarf_CFI_Entry entry;
	Elf_Data section;
	Dwarf_Off next;
	uint64_t cie;

	if (elf_file__read_at(file, fde, &head, sizeof(head)))
		return -EBADMSG;
	cie = fde + sizeof(head.length) - head.cie_distance;
	if (elf_file__read_at(file, cie, &cie_length, sizeof(cie_length)) ||
	    cie_length > MAX_ENTRY_BYTES || head.length > MAX_ENTRY_BYTES ||
	    head.length < sizeof(head))
		return -EBADMSG;
	cie_bytes = sizeof(cie_length) + cie_length;
	fde_bytes = sizeof(head.length) + head.length;

	out->address = fde - cie_bytes;
	out->bytes = (size_t)cie_bytes + fde_bytes + sizeof(uint32_t);
	out->data = calloc(1, out->bytes);
	if (!out->data)
		return -ENOMEM;
	if (elf_file__read_at(file, cie, out->data, cie_bytes) ||
	    elf_file__read_at(file, fde, out->data + cie_bytes, fde_bytes))
		return -EBADMSG;
	head.cie_distance = cie_bytes + sizeof(head.length);
	memcpy(out->data + cie_bytes, &head, sizeof(head));

	section = (Elf_Data){ .d_buf = out->data, .d_size = out->bytes };
	if (dwarf_next_cfi(ident, &section, true, cie_bytes, &next, &entry) ||
	    dwarf_cfi_cie_p(&entry))
		return -EBADMSG;
	return function_of(&section, out->address, &entry.fde, &out->function);
}

int eh_frame__find(const struct eh_frame *index, const struct elf_file *file, uint64_t address,
		   struct excerpt *out)
{
	struct range gap = RANGE_ALL;
	uint64_t fde = 0;
	int err;

	out->data = NULL;
	err = search(index, file, address, &fde, &gap.end);
	if (!err)
		err = read_excerpt(file, fde, out);
	if (!err && range__has(out->function, address))
		return 0;
	if (!err) {
		err = out->function.start > address ? -EBADMSG : -ENOENT;
		gap.start = MIN(address, out->function.end);
	}
	free(out->data);
	out->data = NULL;
	out->function = gap;
	return err;
}
