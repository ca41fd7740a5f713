#include "agent/stacks/internal.h"
#include "agent/stacks/kallsyms.h"

#define DEFAULT_CACHE_BYTES (48 << 20)
#define MAX_IDLE_IMAGES 256 /* kept for programs that run again and again */

struct stacks *stacks__new(struct pool *pool, const struct stacks_options *options)
{
	struct stacks *stacks = calloc(1, sizeof(*stacks));

	if (!stacks)
		return NULL;
	stacks->pool = pool;
	stacks->cache_bytes =
		options && options->cache_bytes ? options->cache_bytes : DEFAULT_CACHE_BYTES;
	stacks->usual_cache_bytes = stacks->cache_bytes;
	stacks->kallsyms = kallsyms__new(pool, options && options->kallsyms ? options->kallsyms
									    : "/proc/kallsyms");
	if (!stacks->kallsyms) {
		free(stacks);
		return NULL;
	}
	return stacks;
}

void stacks__free(struct stacks *stacks)
{
	if (!stacks)
		return;
	object__drop(stacks->vdso);
	HASH_RELEASE_ALL(stacks->images, image__free);
	kallsyms__free(stacks->kallsyms);
	free(stacks);
}

const struct frame *stacks__kernel_frame(struct stacks *stacks, uint64_t address, bool returns)
{
	return kallsyms__frame(stacks->kallsyms, address - returns);
}

void stacks__squeeze(struct stacks *stacks, size_t bytes)
{
	stacks->cache_bytes = MIN(bytes ?: SIZE_MAX, stacks->usual_cache_bytes);
}

size_t stacks__bytes(const struct stacks *stacks)
{
	return stacks->bytes;
}

static int compare_use(const struct image *a, const struct image *b)
{
	return COMPARE(a->last_use, b->last_use);
}

void stacks__trim(struct stacks *stacks)
{
	struct image *image, *next;
	size_t idle = 0;

	if (stacks->bytes <= stacks->cache_bytes && !stacks->has_new_images)
		return;
	stacks->has_new_images = false;
	for (image = stacks->images; image; image = image->hh.next)
		idle += !image->users;
	if (stacks->bytes <= stacks->cache_bytes && idle <= MAX_IDLE_IMAGES)
		return;

	HASH_SORT(stacks->images, compare_use);
	HASH_ITER(hh, stacks->images, image, next) {
		if (stacks->bytes <= stacks->cache_bytes &&
		    (image->users || idle <= MAX_IDLE_IMAGES))
			continue;
		stacks->bytes -= image__bytes(image);
		if (image->users) {
			image__forget(image);
			continue;
		}
		HASH_DEL(stacks->images, image);
		image__free(image);
		idle--;
	}
}
