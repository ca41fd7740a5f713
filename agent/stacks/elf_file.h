/*
 * elf_file.h - the headers of an untrusted ELF file. libelf either maps a file, so that truncating
 * it raises SIGBUS, or loads whole sections; this reads only what is asked for, within bounds.
 */
#ifndef LOCKSTEP_ELF_FILE_H
#define LOCKSTEP_ELF_FILE_H

#include <elf.h>
#include <stdbool.h>
#include <sys/types.h>

#define BUILD_ID_MAX_BYTES 32

struct elf_file {
	int fd;
	uint64_t bytes, entry;
	Elf64_Phdr *segments;
	Elf64_Shdr *sections;
	char *section_names;
	size_t segment_count, section_count, section_name_bytes;
	char build_id[2 * BUILD_ID_MAX_BYTES + 1];
	bool damaged; /* its section headers are unusable */
};

/*
 * Takes fd, also on failure. Returns 0, -ENOEXEC if it is not ELF, -EBADMSG if it is damaged or for
 * another machine, or -ENOMEM.
 */
int elf_file__open(int fd, struct elf_file **out);
void elf_file__free(struct elf_file *file); /* accepts NULL */

/* Reads exactly `bytes` at a file offset. 0 or -EBADMSG. */
int elf_file__read(const struct elf_file *file, uint64_t offset, void *buffer, size_t bytes);
/* Reads at an address, stopping at the end of its segment. Returns the count or -errno. */
ssize_t elf_file__read_some(const struct elf_file *file, uint64_t address, void *buffer,
			    size_t bytes);
/* Reads exactly `bytes` at an address. 0 or -errno. */
int elf_file__read_at(const struct elf_file *file, uint64_t address, void *buffer, size_t bytes);
/* Reads a string of a string table, cut to fit. 0 or -EBADMSG. */
int elf_file__read_string(const struct elf_file *file, const Elf64_Shdr *table, uint64_t index,
			  char *buffer, size_t bytes);

/* Each returns NULL if there is none. */
const Elf64_Phdr *elf_file__segment_at(const struct elf_file *file, uint64_t address);
const Elf64_Phdr *elf_file__segment_of_type(const struct elf_file *file, uint32_t type);
const Elf64_Shdr *elf_file__section(const struct elf_file *file, size_t index);
const Elf64_Shdr *elf_file__section_named(const struct elf_file *file, const char *name);
const Elf64_Shdr *elf_file__section_of_type(const struct elf_file *file, uint32_t type);
/* The name of the loaded section around an address, or "". */
const char *elf_file__section_name_at(const struct elf_file *file, uint64_t address);

#endif
