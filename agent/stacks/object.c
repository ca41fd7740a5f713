#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "agent/stacks/internal.h"
#include "common/clock.h"

/*
 * A build id survives strip and patchelf, which move things in the file, so the headers count too.
 * A file without one shares nothing.
 */
static struct image_key key_of(const struct object *object)
{
	const struct elf_file *file = object->file;
	const char *name = basename(object->path);
	uint64_t seed = XXH3_64bits_withSeed(name, strlen(name), file->bytes);
	XXH128_hash_t hash;

	seed = XXH3_64bits_withSeed(file->segments, file->segment_count * sizeof(Elf64_Phdr), seed);
	seed = XXH3_64bits_withSeed(file->sections, file->section_count * sizeof(Elf64_Shdr), seed);
	if (file->build_id[0])
		hash = XXH3_128bits_withSeed(file->build_id, strlen(file->build_id), seed);
	else
		hash = XXH3_128bits_withSeed(&object->key, sizeof(object->key), seed);
	return (struct image_key){ { hash.low64, hash.high64 } };
}

static struct image *share_image(struct stacks *stacks, const struct object *object)
{
	struct image_key key = key_of(object);
	struct image *image;

	HASH_FIND(hh, stacks->images, &key, sizeof(key), image);
	if (!image) {
		image = image__new(stacks->pool, basename(object->path));
		if (!image)
			return NULL;
		image->key = key;
		HASH_ADD(hh, stacks->images, key, sizeof(key), image);
		if (!image->hh.tbl) {
			image__free(image);
			return NULL;
		}
		stacks->has_new_images = true;
	}
	image->users++;
	return image;
}

static void destroy(struct object *object)
{
	if (object->image)
		object->image->users--;
	elf_file__free(object->file);
	root__drop(object->origin.root);
	free(object);
}

static int create(struct stacks *stacks, int fd, const struct file_key *key, const char *path,
		  struct object **out)
{
	struct object *object = calloc(1, sizeof(*object) + strlen(path) + 1);
	int err;

	if (!object) {
		close(fd);
		return -ENOMEM;
	}
	memcpy(object->path, path, strlen(path) + 1);
	object->origin.path = object->path;
	object->stacks = stacks;
	object->key = *key;
	err = elf_file__open(fd, &object->file);
	if (!err)
		object->image = share_image(stacks, object);
	if (object->image)
		HASH_ADD(hh, stacks->objects, key, sizeof(*key), object);
	if (!object->hh.tbl) {
		destroy(object);
		return err ? err : -ENOMEM;
	}
	*out = object;
	return 0;
}

int object__open(struct stacks *stacks, int fd, const struct mapping *mapping, struct root *root,
		 struct object **out)
{
	struct object *object;
	struct file_key key;
	struct stat status;
	int err;

	if (fstat(fd, &status)) {
		close(fd);
		return -EBADMSG;
	}
	key = (struct file_key){ status.st_dev, status.st_ino, status.st_size,
				 status.st_mtim.tv_sec * NS_PER_S + status.st_mtim.tv_nsec };
	HASH_FIND(hh, stacks->objects, &key, sizeof(key), object);
	if (object) {
		close(fd);
	} else {
		err = create(stacks, fd, &key, mapping->path, &object);
		if (err)
			return err;
		object->origin.root = root__hold(root);
		object->mapped_device = mapping->device;
		object->mapped_inode = mapping->inode;
	}
	object__hold(object);
	*out = object;
	return 0;
}

struct object *object__recall(struct stacks *stacks, const struct mapping *mapping)
{
	struct object *newest = NULL;

	for (struct object *object = stacks->objects; object; object = object->hh.next)
		if (object->mapped_inode == mapping->inode &&
		    object->mapped_device == mapping->device &&
		    !strcmp(object->path, mapping->path))
			newest = object;
	if (newest)
		object__hold(newest);
	return newest;
}

static void copy_vdso(struct stacks *stacks)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	int fd = header ? memfd_create("vdso", MFD_CLOEXEC) : -1;
	ssize_t bytes;

	if (fd < 0)
		return;
	bytes = (ssize_t)(header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr));
	if (write(fd, header, bytes) == bytes)
		object__open(stacks, fd, &(struct mapping){ .path = "[vdso]" }, NULL,
			     &stacks->vdso);
	else
		close(fd);
}

struct object *object__vdso(struct stacks *stacks)
{
	if (!stacks->vdso)
		copy_vdso(stacks);
	if (stacks->vdso)
		object__hold(stacks->vdso);
	return stacks->vdso;
}

void object__hold(struct object *object)
{
	object->holders++;
}

void object__drop(struct object *object)
{
	if (!object || --object->holders)
		return;
	HASH_DEL(object->stacks->objects, object);
	destroy(object);
}

int object__fd(const struct object *object)
{
	return object->file->fd;
}

const char *object__name(const struct object *object)
{
	return basename(object->path);
}

const char *object__build_id(const struct object *object)
{
	return object->file->build_id;
}

static void count_growth(const struct object *object, size_t bytes_before)
{
	object->stacks->bytes += image__bytes(object->image) - bytes_before;
}

const struct site *object__learn(struct object *object, uint64_t address)
{
	size_t before = image__bytes(object->image);
	const struct site *site =
		image__learn(object->image, object->file, &object->origin, address);

	count_growth(object, before);
	return site;
}

int object__find_export(struct object *object, const char *name, struct symbol *out)
{
	return symbols__find_export(object->file, name, out);
}

int object__find_symbol(struct object *object, const char *name, struct symbol *out)
{
	size_t before = image__bytes(object->image);
	const struct symbols *symbols;

	if (!object__find_export(object, name, out))
		return 0;
	symbols = image__symbols(object->image, object->file, &object->origin);
	count_growth(object, before);
	return symbols ? symbols__find(symbols, object->file, name, out) : -ENOENT;
}

int object__find_function(struct object *object, uint64_t address, struct symbol *out)
{
	size_t before = image__bytes(object->image);
	struct range range;
	int err = image__function(object->image, object->file, &object->origin, address, &range);

	count_growth(object, before);
	if (err)
		return err;
	*out = (struct symbol){ range.start, range.end - range.start };
	return 0;
}

int object__find_section(struct object *object, const char *name, struct symbol *out)
{
	const Elf64_Shdr *section = elf_file__section_named(object->file, name);

	if (!section)
		return -ENOENT;
	*out = (struct symbol){ section->sh_addr, section->sh_size };
	return 0;
}

int object__address_to_offset(const struct object *object, uint64_t address, uint64_t *offset)
{
	const Elf64_Phdr *segment = elf_file__segment_at(object->file, address);

	if (!segment)
		return -ENOENT;
	*offset = address - segment->p_vaddr + segment->p_offset;
	return 0;
}

int object__offset_to_address(const struct object *object, uint64_t offset, uint64_t *address)
{
	for (size_t i = 0; i < object->file->segment_count; i++) {
		const Elf64_Phdr *segment = &object->file->segments[i];

		if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz) {
			*address = offset - segment->p_offset + segment->p_vaddr;
			return 0;
		}
	}
	return -ENOENT;
}

int object__read(const struct object *object, uint64_t address, void *buffer, size_t bytes)
{
	return elf_file__read_at(object->file, address, buffer, bytes);
}
