#include "agent/stacks/image.h"

#include <errno.h>
#include <stdio.h>

#include "agent/stacks/cfi.h"
#include "agent/stacks/demangle.h"
#include "agent/stacks/instructions.h"

#define PLT_SUFFIX "@plt"
#define ENTRY_CODE_BYTES 128 /* room for the loader's _start and _dl_start_user */

struct image *image__new(struct pool *pool, const char *name)
{
	struct image *image = calloc(1, sizeof(*image));

	if (!image)
		return NULL;
	image->pool = pool;
	image->name = pool__string(pool, name);
	pool__hold(image->name);
	return image;
}

void image__forget(struct image *image)
{
	sites__clear(&image->sites);
	eh_frame__free(image->eh_frame);
	symbols__free(image->symbols);
	image->eh_frame = NULL;
	image->symbols = NULL;
}

void image__free(struct image *image)
{
	if (!image)
		return;
	image__forget(image);
	pool__drop(image->name);
	free(image);
}

size_t image__bytes(const struct image *image)
{
	return image->sites.bytes + (image->eh_frame ? eh_frame__bytes(image->eh_frame) : 0) +
	       (image->symbols ? symbols__bytes(image->symbols) : 0);
}

const struct symbols *image__symbols(struct image *image, const struct elf_file *file,
				     const struct origin *origin)
{
	if (!image->symbols)
		image->symbols = symbols__new(file, origin);
	return image->symbols;
}

static int find_cfi(struct image *image, const struct elf_file *file, uint64_t address,
		    struct excerpt *out)
{
	*out = (struct excerpt){ 0 };
	if (!image->eh_frame)
		image->eh_frame = eh_frame__new(file);
	return image->eh_frame ? eh_frame__find(image->eh_frame, file, address, out) : -ENOMEM;
}

int image__function(struct image *image, const struct elf_file *file, const struct origin *origin,
		    uint64_t address, struct range *out)
{
	struct symbol_match match;
	struct excerpt excerpt;

	if (!find_cfi(image, file, address, &excerpt)) {
		free(excerpt.data);
		*out = excerpt.function;
		return 0;
	}
	if (!image__symbols(image, file, origin) ||
	    symbols__at(image->symbols, file, address, &match) || !match.sized)
		return -ENOENT;
	*out = match.function;
	return 0;
}

static void learn_rule(struct image *image, const struct elf_file *file, uint64_t address,
		       struct site *site)
{
	struct excerpt excerpt;
	struct range row;
	int err = find_cfi(image, file, address, &excerpt);

	site->range = site->function = excerpt.function;
	site->bounded = !err;
	if (!err)
		err = cfi__rule(&excerpt, address, &site->rule, &row);
	if (!err)
		site->range = range__intersect(site->range, row);
	site->damaged = err && err != -ENOENT;
	free(excerpt.data);
}

/* A process's first function is a root, though the loader's and musl's have no CFI to say so. */
static void learn_entry(const struct elf_file *file, uint64_t address, struct site *site)
{
	struct range entry = { file->entry, file->entry + ENTRY_CODE_BYTES };
	uint8_t code[INSTRUCTION_MAX_BYTES];

	if (!file->entry || !range__has(site->function, file->entry))
		return;
	if (address < entry.start) {
		site->range.end = MIN(site->range.end, entry.start);
	} else if (address >= entry.end) {
		site->range.start = MAX(site->range.start, entry.end);
	} else if (!elf_file__read_at(file, file->entry, code, sizeof(code)) &&
		   instructions__start_process(code, sizeof(code))) {
		site->range = range__intersect(site->range, entry);
		site->rule.kind = RULE_ROOT;
	}
}

static const char *learn_symbol(struct image *image, const struct elf_file *file, uint64_t address,
				struct site *site)
{
	struct symbol_match match;
	int err = symbols__at(image->symbols, file, address, &match);

	site->range = range__intersect(site->range, match.same);
	site->damaged |= err == -EBADMSG;
	/* A symbol without a size does not reach across the start or end of a function's CFI. */
	if (!err && !match.sized && match.function.start < site->function.start)
		err = -ENOENT;
	if (!site->bounded) {
		site->function =
			range__intersect(site->function, err ? match.same : match.function);
		site->bounded = !err && match.sized;
	}
	return err ? NULL : demangle(image->pool, match.name);
}

static const char *learn_stub(struct image *image, const struct elf_file *file, uint64_t address,
			      struct site *site)
{
	uint64_t start = address & -(uint64_t)PLT_STUB_BYTES, slot;
	char name[SYMBOL_MAX_NAME_BYTES];
	uint8_t code[PLT_STUB_BYTES];
	const char *plain;

	site->range = range__intersect(site->range, (struct range){ start, start + sizeof(code) });
	if (elf_file__read_at(file, start, code, sizeof(code)) ||
	    !instructions__stub_slot(code, sizeof(code), start, &slot) ||
	    symbols__import_at(file, slot, name, sizeof(name)))
		return pool__string(image->pool, "[plt]");
	plain = demangle(image->pool, name);
	snprintf(name, sizeof(name), "%.*s" PLT_SUFFIX, (int)(sizeof(name) - sizeof(PLT_SUFFIX)),
		 plain ? plain : "");
	return pool__string(image->pool, name);
}

const struct site *image__learn(struct image *image, const struct elf_file *file,
				const struct origin *origin, uint64_t address)
{
	struct frame frame = { .kind = WIRE__FRAME_KIND__FRAME_NATIVE, .library = image->name };
	const Elf64_Phdr *segment = elf_file__segment_at(file, address);
	struct site site = { 0 };

	if (!image__symbols(image, file, origin))
		return NULL;
	learn_rule(image, file, address, &site);
	frame.name = learn_symbol(image, file, address, &site);
	if (site.rule.kind == RULE_NONE)
		learn_entry(file, address, &site);

	if (site.rule.kind == RULE_SIGNAL)
		frame.name = pool__string(image->pool, "[signal]");
	else if (!frame.name && !strncmp(elf_file__section_name_at(file, address), ".plt", 4))
		frame.name = learn_stub(image, file, address, &site);
	/* All samples of an unnamed function get its start, so that they add up. */
	if (!frame.name && site.bounded && segment)
		frame.offset = site.function.start - segment->p_vaddr + segment->p_offset;
	if (frame.name || site.bounded)
		site.frame = pool__frame(image->pool, &frame);
	return sites__add(&image->sites, address, &site);
}
