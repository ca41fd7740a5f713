#include "agent/stacks/symbols.h"

#include <errno.h>
#include <string.h>

#include "common/vector.h"

#define MAX_SYMBOLS (4U << 20)
#define MAX_ALIASES 16
#define MAX_HASH_CHAIN 1024
#define MAX_NAME_MATCHES 64
#define MAX_STRING_TABLE_BYTES (512U << 20)
#define CHUNK_SYMBOLS 1024
#define CHUNK_BYTES 32768
#define DIGIT_BITS 11 /* three digits cover an address */
#define DIGIT_VALUES (1U << DIGIT_BITS)

struct entry {
	uint32_t address; /* from symbols.base */
	uint32_t index : 31;
	uint32_t in_debug_file : 1;
};

struct symbols {
	struct elf_file *debug; /* may be NULL */
	size_t debug_bytes;
	uint64_t base;
	VECTOR(struct entry) entries;
	bool damaged;
};

struct table {
	const struct elf_file *file;
	const Elf64_Shdr *symbols, *names;
	size_t count;
};

static struct table table_of_type(const struct elf_file *file, uint32_t type)
{
	struct table table = { .file = file };

	table.symbols = file ? elf_file__section_of_type(file, type) : NULL;
	if (table.symbols) {
		table.names = elf_file__section(file, table.symbols->sh_link);
		table.count = MIN(table.symbols->sh_size / sizeof(Elf64_Sym), MAX_SYMBOLS);
	}
	return table;
}

static struct table best_table(const struct elf_file *file)
{
	struct table table = table_of_type(file, SHT_SYMTAB);

	return table.symbols ? table : table_of_type(file, SHT_DYNSYM);
}

static int read_symbols(const struct table *table, size_t first, Elf64_Sym *out, size_t count)
{
	if (!table->symbols || first + count > table->count)
		return -EBADMSG;
	return elf_file__read(table->file, table->symbols->sh_offset + first * sizeof(*out), out,
			      count * sizeof(*out));
}

/* Reads a name without its "@VERSION". */
static int read_name(const struct table *table, const Elf64_Sym *symbol, char *name, size_t bytes)
{
	int err = elf_file__read_string(table->file, table->names, symbol->st_name, name, bytes);

	if (!err)
		*strchrnul(name, '@') = '\0';
	return err;
}

/* Returns the first result of `visit` that is not 0, or 0, or -EBADMSG. */
static int each_symbol(const struct table *table,
		       int (*visit)(void *, const struct table *, size_t, const Elf64_Sym *),
		       void *context)
{
	Elf64_Sym chunk[CHUNK_SYMBOLS];
	int result = 0;

	for (size_t first = 0; !result && first < table->count; first += CHUNK_SYMBOLS) {
		size_t count = MIN(CHUNK_SYMBOLS, table->count - first);

		result = read_symbols(table, first, chunk, count);
		for (size_t i = 0; !result && i < count; i++)
			if (chunk[i].st_shndx != SHN_UNDEF && chunk[i].st_name)
				result = visit(context, table, first + i, &chunk[i]);
	}
	return result;
}

static int index_symbol(void *context, const struct table *table, size_t index,
			const Elf64_Sym *symbol)
{
	const Elf64_Shdr *section = elf_file__section(table->file, symbol->st_shndx);
	unsigned int type = ELF64_ST_TYPE(symbol->st_info);
	struct symbols *symbols = context;
	/* Assembly often leaves the type out; its local labels are not functions. */
	bool untyped = type == STT_NOTYPE && ELF64_ST_BIND(symbol->st_info) != STB_LOCAL;

	if ((type != STT_FUNC && type != STT_GNU_IFUNC && !untyped) || !section ||
	    !(section->sh_flags & SHF_EXECINSTR) || symbol->st_value - symbols->base > UINT32_MAX)
		return 0;
	return vector__push(&symbols->entries,
			    (struct entry){ symbol->st_value - symbols->base, index,
					    table->file == symbols->debug });
}

/* A stable counting sort by one digit of the address. */
static void sort_by_digit(const struct entry *from, struct entry *to, size_t count,
			  unsigned int shift)
{
	uint32_t starts[DIGIT_VALUES + 1] = { 0 };

	for (size_t i = 0; i < count; i++)
		starts[(from[i].address >> shift) % DIGIT_VALUES + 1]++;
	for (size_t digit = 1; digit < DIGIT_VALUES; digit++)
		starts[digit] += starts[digit - 1];
	for (size_t i = 0; i < count; i++)
		to[starts[(from[i].address >> shift) % DIGIT_VALUES]++] = from[i];
}

/* Into an array that just fits. qsort() takes ten times as long for PyTorch's library. */
static int sort_entries(struct symbols *symbols)
{
	size_t count = symbols->entries.count;
	struct entry *sorted = calloc(count, sizeof(*sorted));

	if (!sorted)
		return -ENOMEM;
	sort_by_digit(symbols->entries.items, sorted, count, 0);
	sort_by_digit(sorted, symbols->entries.items, count, DIGIT_BITS);
	sort_by_digit(symbols->entries.items, sorted, count, 2 * DIGIT_BITS);
	free(symbols->entries.items);
	symbols->entries.items = sorted;
	symbols->entries.capacity = count;
	return 0;
}

struct symbols *symbols__new(const struct elf_file *file, const struct origin *origin)
{
	const Elf64_Phdr *first = elf_file__segment_of_type(file, PT_LOAD);
	struct symbols *symbols = calloc(1, sizeof(*symbols));
	struct table own = best_table(file), debug;

	if (!symbols)
		return NULL;
	symbols->base = first ? first->p_vaddr : 0;
	if (!elf_file__section_of_type(file, SHT_SYMTAB))
		symbols->debug = debug_file__find(file, origin, &symbols->debug_bytes);
	debug = best_table(symbols->debug);

	/* Both, since MiniDebugInfo leaves out what the file itself exports. */
	symbols->damaged = file->damaged;
	symbols->damaged |= each_symbol(&own, index_symbol, symbols) != 0;
	symbols->damaged |= each_symbol(&debug, index_symbol, symbols) != 0;
	if (symbols->entries.count && sort_entries(symbols)) {
		symbols__free(symbols);
		return NULL;
	}
	return symbols;
}

void symbols__free(struct symbols *symbols)
{
	if (!symbols)
		return;
	elf_file__free(symbols->debug);
	vector__free(&symbols->entries);
	free(symbols);
}

size_t symbols__bytes(const struct symbols *symbols)
{
	return sizeof(*symbols) + symbols->debug_bytes +
	       symbols->entries.capacity * sizeof(struct entry);
}

/* Of several names for one address, people know the public one: "read", not "__libc_read". */
static size_t obscurity(const Elf64_Sym *symbol, const char *name)
{
	size_t score = !symbol->st_size;

	score = score * 2 + (ELF64_ST_BIND(symbol->st_info) == STB_LOCAL);
	score = score * 4 + MIN(strspn(name, "_"), 3);
	return score * SYMBOL_MAX_NAME_BYTES + strlen(name);
}

/* Picks among the entries with the same address as entries[last]. */
static int best_alias(const struct symbols *symbols, const struct elf_file *file, size_t last,
		      struct symbol_match *out)
{
	const struct entry *entries = symbols->entries.items;
	char name[SYMBOL_MAX_NAME_BYTES];
	size_t best = SIZE_MAX;

	for (size_t i = 0; i <= MIN(last, MAX_ALIASES); i++) {
		const struct entry *entry = &entries[last - i];
		struct table table = best_table(entry->in_debug_file ? symbols->debug : file);
		const Elf64_Shdr *section;
		Elf64_Sym symbol;

		if (entry->address != entries[last].address)
			break;
		if (read_symbols(&table, entry->index, &symbol, 1) ||
		    read_name(&table, &symbol, name, sizeof(name)))
			return -EBADMSG;
		section = elf_file__section(table.file, symbol.st_shndx);
		if (!section || symbol.st_value != symbols->base + entry->address)
			return -EBADMSG; /* overwritten since it was indexed */
		if (obscurity(&symbol, name) >= best)
			continue;
		best = obscurity(&symbol, name);
		memcpy(out->name, name, strlen(name) + 1);
		out->sized = symbol.st_size;
		out->function.start = symbol.st_value;
		out->function.end =
			out->sized ? symbol.st_value + symbol.st_size
				   : MIN(out->same.end, section->sh_addr + section->sh_size);
	}
	return 0;
}

int symbols__at(const struct symbols *symbols, const struct elf_file *file, uint64_t address,
		struct symbol_match *out)
{
	const struct entry *entries = symbols->entries.items;
	int missing = symbols->damaged ? -EBADMSG : -ENOENT;
	size_t next;

	out->same = RANGE_ALL;
	out->function = (struct range){ 0 };
	if (address < symbols->base) {
		out->same.end = symbols->base;
		return missing;
	}
	next = FIRST_ABOVE(entries, symbols->entries.count, address, address - symbols->base);
	if (next < symbols->entries.count)
		out->same.end = symbols->base + entries[next].address;
	if (!next)
		return missing;
	out->same.start = symbols->base + entries[next - 1].address;
	if (best_alias(symbols, file, next - 1, out))
		return -EBADMSG;
	if (!range__has(out->function, address)) {
		out->same.start = MIN(address, MAX(out->same.start, out->function.end));
		return missing;
	}
	out->same.end = MIN(out->same.end, out->function.end);
	return 0;
}

struct search {
	uint32_t offsets[MAX_NAME_MATCHES]; /* where the name is in the string table */
	size_t count;
	struct symbol *out;
};

static void find_offsets(const struct table *table, const char *name, struct search *search)
{
	uint64_t size = table->names ? MIN(table->names->sh_size, MAX_STRING_TABLE_BYTES) : 0;
	size_t length = strlen(name);
	char chunk[CHUNK_BYTES];

	/* Chunks overlap by the name, so that each match is whole, with its ending, in one. */
	for (uint64_t at = 0; at + length < size; at += CHUNK_BYTES - length) {
		size_t bytes = MIN(CHUNK_BYTES, size - at);

		if (elf_file__read(table->file, table->names->sh_offset + at, chunk, bytes))
			return;
		for (const char *hit = chunk;
		     (hit = memmem(hit, chunk + bytes - 1 - hit, name, length)); hit++)
			if ((!hit[length] || hit[length] == '@') &&
			    search->count < MAX_NAME_MATCHES)
				search->offsets[search->count++] = at + (hit - chunk);
	}
}

static int match_symbol(void *context, const struct table *table UNUSED, size_t index UNUSED,
			const Elf64_Sym *symbol)
{
	struct search *search = context;

	for (size_t i = 0; i < search->count; i++) {
		if (symbol->st_name == search->offsets[i] &&
		    ELF64_ST_TYPE(symbol->st_info) != STT_FILE) {
			*search->out = (struct symbol){ symbol->st_value, symbol->st_size };
			return 1;
		}
	}
	return 0;
}

static int search_table(struct table table, const char *name, struct symbol *out)
{
	struct search search = { .out = out };

	if (!name[0] || strlen(name) >= SYMBOL_MAX_NAME_BYTES)
		return -ENOENT;
	find_offsets(&table, name, &search);
	return search.count && each_symbol(&table, match_symbol, &search) == 1 ? 0 : -ENOENT;
}

int symbols__find(const struct symbols *symbols, const struct elf_file *file, const char *name,
		  struct symbol *out)
{
	if (!search_table(best_table(file), name, out))
		return 0;
	return search_table(best_table(symbols->debug), name, out);
}

int symbols__find_export(const struct elf_file *file, const char *name, struct symbol *out)
{
	const Elf64_Shdr *section = elf_file__section_of_type(file, SHT_GNU_HASH);
	struct table table = table_of_type(file, SHT_DYNSYM);
	struct {
		uint32_t buckets, first_symbol, bloom_words, bloom_shift;
	} header;
	uint32_t hash = 5381, index, link = 0;
	char found[SYMBOL_MAX_NAME_BYTES];
	uint64_t buckets, chains;
	Elf64_Sym symbol;

	if (!section)
		return search_table(table, name, out);
	if (elf_file__read(file, section->sh_offset, &header, sizeof(header)) || !header.buckets)
		return -ENOENT;
	for (const char *c = name; *c; c++)
		hash = hash * 33 + (uint8_t)*c;
	buckets = section->sh_offset + sizeof(header) + 8ULL * header.bloom_words;
	chains = buckets + 4ULL * header.buckets;
	if (elf_file__read(file, buckets + 4ULL * (hash % header.buckets), &index, 4) || !index ||
	    index < header.first_symbol)
		return -ENOENT;

	for (int i = 0; i < MAX_HASH_CHAIN && !(link & 1); i++, index++) {
		if (elf_file__read(file, chains + 4ULL * (index - header.first_symbol), &link, 4))
			break;
		if ((link | 1) != (hash | 1) || read_symbols(&table, index, &symbol, 1) ||
		    symbol.st_shndx == SHN_UNDEF ||
		    read_name(&table, &symbol, found, sizeof(found)) || strcmp(found, name) != 0)
			continue;
		*out = (struct symbol){ symbol.st_value, symbol.st_size };
		return 0;
	}
	return -ENOENT;
}

int symbols__import_at(const struct elf_file *file, uint64_t slot, char *name, size_t bytes)
{
	const Elf64_Shdr *section = elf_file__section_named(file, ".rela.plt");
	struct table table = table_of_type(file, SHT_DYNSYM);
	Elf64_Rela relocation;
	Elf64_Sym symbol;
	uint64_t index;

	/* Linkers give the slots and their relocations the same order, bar those of ifuncs. */
	if (!section || elf_file__read(file, section->sh_offset, &relocation, sizeof(relocation)))
		return -ENOENT;
	index = (slot - relocation.r_offset) / sizeof(uint64_t);
	if (index >= section->sh_size / sizeof(relocation) ||
	    elf_file__read(file, section->sh_offset + index * sizeof(relocation), &relocation,
			   sizeof(relocation)) ||
	    relocation.r_offset != slot ||
	    read_symbols(&table, ELF64_R_SYM(relocation.r_info), &symbol, 1) ||
	    read_name(&table, &symbol, name, bytes) || !name[0])
		return -ENOENT;
	return 0;
}
