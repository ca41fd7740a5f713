#include "agent/stacks/debug_file.h"

#include <limits.h>
#include <lzma.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "common/macros.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define CHUNK_BYTES 16384
#define MAX_CHECKSUM_BYTES (256 << 20)
#define MAX_UNPACKED_BYTES (32 << 20)
#define MAX_LZMA_MEMORY_BYTES                                                                      \
	(80 << 20) /* xz -9 reserves 65 MiB, but touches only what it fills                        \
		    */

static struct elf_file *open_with_symbols(int fd)
{
	struct elf_file *debug;

	if (fd < 0 || elf_file__open(fd, &debug))
		return NULL;
	if (elf_file__section_of_type(debug, SHT_SYMTAB))
		return debug;
	elf_file__free(debug);
	return NULL;
}

static bool has_checksum(const struct elf_file *debug, uint32_t expected)
{
	uint8_t chunk[CHUNK_BYTES];
	uLong checksum = 0;

	if (debug->bytes > MAX_CHECKSUM_BYTES)
		return false;
	for (uint64_t at = 0; at < debug->bytes; at += sizeof(chunk)) {
		size_t bytes = MIN(sizeof(chunk), debug->bytes - at);

		if (elf_file__read(debug, at, chunk, bytes))
			return false;
		checksum = crc32(checksum, chunk, bytes);
	}
	return checksum == expected;
}

/* The checksum counts only for a file without a build id. */
static struct elf_file *open_matching(const struct elf_file *file, const struct root *root,
				      const char *path, uint32_t checksum)
{
	struct elf_file *debug = open_with_symbols(root__open(root, path));

	if (debug && (file->build_id[0] ? !strcmp(file->build_id, debug->build_id)
					: has_checksum(debug, checksum)))
		return debug;
	elf_file__free(debug);
	return NULL;
}

static struct elf_file *by_build_id(const struct elf_file *file, const struct root *root)
{
	char path[128];

	if (!file->build_id[0])
		return NULL;
	snprintf(path, sizeof(path), DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", file->build_id,
		 file->build_id + 2);
	return open_matching(file, root, path, 0);
}

static struct elf_file *by_link(const struct elf_file *file, const struct origin *origin)
{
	static const char *const places[][2] = { { "", "" },
						 { "", "/.debug" },
						 { DEBUG_DIRECTORY, "" } };
	const Elf64_Shdr *link = elf_file__section_named(file, ".gnu_debuglink");
	const char *slash = strrchr(origin->path, '/');
	char name[NAME_MAX + 1], path[PATH_MAX];
	struct elf_file *debug = NULL;
	uint32_t checksum;

	if (!slash || !link || elf_file__read_string(file, link, 0, name, sizeof(name)) ||
	    strchr(name, '/') ||
	    elf_file__read(file, link->sh_offset + roundup(strlen(name) + 1, 4), &checksum, 4))
		return NULL;
	for (size_t i = 0; !debug && i < ARRAY_SIZE(places); i++) {
		snprintf(path, sizeof(path), "%s%.*s%s/%s", places[i][0],
			 (int)(slash - origin->path), origin->path, places[i][1], name);
		debug = open_matching(file, origin->root, path, checksum);
	}
	return debug;
}

static bool unpack(const struct elf_file *file, const Elf64_Shdr *packed, int fd)
{
	uint8_t in[CHUNK_BYTES], out[CHUNK_BYTES];
	lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret state = lzma_stream_decoder(&stream, MAX_LZMA_MEMORY_BYTES, 0);

	while (state == LZMA_OK && MAX(stream.total_in, stream.total_out) < MAX_UNPACKED_BYTES) {
		ssize_t bytes;

		if (!stream.avail_in) {
			stream.next_in = in;
			stream.avail_in = MIN(sizeof(in), packed->sh_size - stream.total_in);
			if (elf_file__read(file, packed->sh_offset + stream.total_in, in,
					   stream.avail_in))
				break;
		}
		stream.next_out = out;
		stream.avail_out = sizeof(out);
		state = lzma_code(&stream, LZMA_RUN);
		bytes = stream.next_out - out;
		if (write(fd, out, bytes) != bytes)
			state = LZMA_MEM_ERROR;
	}
	lzma_end(&stream);
	return state == LZMA_STREAM_END;
}

static struct elf_file *by_mini_debug_info(const struct elf_file *file)
{
	const Elf64_Shdr *packed = elf_file__section_named(file, ".gnu_debugdata");
	int fd = packed ? memfd_create("minidebuginfo", MFD_CLOEXEC) : -1;

	if (fd >= 0 && !unpack(file, packed, fd)) {
		close(fd);
		return NULL;
	}
	return open_with_symbols(fd);
}

struct elf_file *debug_file__find(const struct elf_file *file, const struct origin *origin,
				  size_t *memory_bytes)
{
	struct elf_file *debug = by_build_id(file, origin->root);

	*memory_bytes = 0;
	if (!debug)
		debug = by_link(file, origin);
	if (!debug) {
		struct root *ours = root__new(0);

		debug = by_build_id(file, ours);
		root__drop(ours);
	}
	if (!debug) {
		debug = by_mini_debug_info(file);
		*memory_bytes = debug ? debug->bytes : 0;
	}
	return debug;
}
