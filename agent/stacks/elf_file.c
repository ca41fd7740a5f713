#include "agent/stacks/elf_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/stacks/registers_x86_64.h"
#include "common/macros.h"

#define MAX_SEGMENTS 256
#define MAX_SECTIONS 4096
#define MAX_SECTION_NAME_BYTES (256 * 1024)
#define MAX_NOTE_BYTES 1024

int elf_file__read(const struct elf_file *file, uint64_t offset, void *buffer, size_t bytes)
{
	if (offset > file->bytes || bytes > file->bytes - offset)
		return -EBADMSG;
	return pread(file->fd, buffer, bytes, (off_t)offset) == (ssize_t)bytes ? 0 : -EBADMSG;
}

ssize_t elf_file__read_some(const struct elf_file *file, uint64_t address, void *buffer,
			    size_t bytes)
{
	const Elf64_Phdr *segment = elf_file__segment_at(file, address);

	if (!segment)
		return -ENOENT;
	address -= segment->p_vaddr;
	bytes = MIN(bytes, segment->p_filesz - address);
	if (elf_file__read(file, segment->p_offset + address, buffer, bytes))
		return -EBADMSG;
	return (ssize_t)bytes;
}

int elf_file__read_at(const struct elf_file *file, uint64_t address, void *buffer, size_t bytes)
{
	ssize_t got = elf_file__read_some(file, address, buffer, bytes);

	if (got < 0)
		return (int)got;
	return (size_t)got == bytes ? 0 : -ENOENT;
}

int elf_file__read_string(const struct elf_file *file, const Elf64_Shdr *table, uint64_t index,
			  char *buffer, size_t bytes)
{
	if (!table || index >= table->sh_size)
		return -EBADMSG;
	bytes = MIN(bytes - 1, table->sh_size - index);
	buffer[bytes] = '\0';
	return elf_file__read(file, table->sh_offset + index, buffer, bytes);
}

const Elf64_Phdr *elf_file__segment_at(const struct elf_file *file, uint64_t address)
{
	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];

		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return segment;
	}
	return NULL;
}

const Elf64_Phdr *elf_file__segment_of_type(const struct elf_file *file, uint32_t type)
{
	for (size_t i = 0; i < file->segment_count; i++)
		if (file->segments[i].p_type == type)
			return &file->segments[i];
	return NULL;
}

const Elf64_Shdr *elf_file__section(const struct elf_file *file, size_t index)
{
	return index && index < file->section_count ? &file->sections[index] : NULL;
}

static const char *name_of(const struct elf_file *file, const Elf64_Shdr *section)
{
	if (section->sh_name >= file->section_name_bytes)
		return "";
	return file->section_names + section->sh_name;
}

const Elf64_Shdr *elf_file__section_named(const struct elf_file *file, const char *name)
{
	for (size_t i = 1; i < file->section_count; i++)
		if (!strcmp(name_of(file, &file->sections[i]), name))
			return &file->sections[i];
	return NULL;
}

const Elf64_Shdr *elf_file__section_of_type(const struct elf_file *file, uint32_t type)
{
	for (size_t i = 1; i < file->section_count; i++)
		if (file->sections[i].sh_type == type)
			return &file->sections[i];
	return NULL;
}

const char *elf_file__section_name_at(const struct elf_file *file, uint64_t address)
{
	for (size_t i = 1; i < file->section_count; i++) {
		const Elf64_Shdr *section = &file->sections[i];

		if ((section->sh_flags & (SHF_ALLOC | SHF_TLS)) == SHF_ALLOC &&
		    address - section->sh_addr < section->sh_size)
			return name_of(file, section);
	}
	return "";
}

/* Returns a copy with a NUL after it, or NULL. */
static void *load(const struct elf_file *file, uint64_t offset, size_t bytes)
{
	char *copy = calloc(1, bytes + 1);

	if (copy && elf_file__read(file, offset, copy, bytes)) {
		free(copy);
		return NULL;
	}
	return copy;
}

static int load_sections(struct elf_file *file, const Elf64_Ehdr *header)
{
	const Elf64_Shdr *names;

	if (!header->e_shnum || header->e_shnum > MAX_SECTIONS)
		return 0;
	if (header->e_shentsize != sizeof(Elf64_Shdr))
		return -EBADMSG;
	file->sections = load(file, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr));
	if (!file->sections)
		return -EBADMSG;
	file->section_count = header->e_shnum;

	names = elf_file__section(file, header->e_shstrndx);
	if (!names || names->sh_size > MAX_SECTION_NAME_BYTES)
		return -EBADMSG;
	file->section_names = load(file, names->sh_offset, names->sh_size);
	if (!file->section_names)
		return -EBADMSG;
	file->section_name_bytes = names->sh_size;
	return 0;
}

static void read_build_id(struct elf_file *file, uint64_t offset, uint64_t bytes)
{
	uint8_t notes[MAX_NOTE_BYTES];
	Elf64_Nhdr note;

	bytes = MIN(bytes, sizeof(notes));
	if (file->build_id[0] || elf_file__read(file, offset, notes, bytes))
		return;
	for (uint64_t at = 0; at + sizeof(note) <= bytes;) {
		uint64_t name = at + sizeof(note), value;

		memcpy(&note, notes + at, sizeof(note));
		value = name + roundup((uint64_t)note.n_namesz, 4);
		at = value + roundup((uint64_t)note.n_descsz, 4);
		if (at > bytes || note.n_type != NT_GNU_BUILD_ID || note.n_namesz != 4 ||
		    memcmp(notes + name, "GNU", 4) != 0)
			continue;
		for (size_t i = 0; i < MIN(note.n_descsz, BUILD_ID_MAX_BYTES); i++)
			snprintf(file->build_id + 2 * i, 3, "%02x", notes[value + i]);
		return;
	}
}

static int load_headers(struct elf_file *file)
{
	const Elf64_Shdr *note;
	Elf64_Ehdr header;

	if (elf_file__read(file, 0, header.e_ident, SELFMAG) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return -ENOEXEC;
	if (elf_file__read(file, 0, &header, sizeof(header)) ||
	    header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != NATIVE_ELF_MACHINE ||
	    header.e_phnum > MAX_SEGMENTS ||
	    (header.e_phnum && header.e_phentsize != sizeof(Elf64_Phdr)))
		return -EBADMSG;
	file->segments = load(file, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
	if (!file->segments)
		return -EBADMSG;
	file->segment_count = header.e_phnum;
	file->entry = header.e_entry;
	file->damaged = load_sections(file, &header) != 0;

	/* In a separate debug file only the section is sure to be right. */
	note = elf_file__section_named(file, ".note.gnu.build-id");
	if (note)
		read_build_id(file, note->sh_offset, note->sh_size);
	for (size_t i = 0; i < file->segment_count; i++)
		if (file->segments[i].p_type == PT_NOTE)
			read_build_id(file, file->segments[i].p_offset, file->segments[i].p_filesz);
	return 0;
}

int elf_file__open(int fd, struct elf_file **out)
{
	struct elf_file *file = calloc(1, sizeof(*file));
	struct stat status;
	int err;

	if (!file) {
		close(fd);
		return -ENOMEM;
	}
	file->fd = fd;
	if (!fstat(fd, &status))
		file->bytes = status.st_size;
	err = load_headers(file);
	if (err) {
		elf_file__free(file);
		return err;
	}
	*out = file;
	return 0;
}

void elf_file__free(struct elf_file *file)
{
	if (!file)
		return;
	close(file->fd);
	free(file->segments);
	free(file->sections);
	free(file->section_names);
	free(file);
}
