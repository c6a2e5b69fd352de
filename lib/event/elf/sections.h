/* Finding one's way in an ELF file. Each gives NULL for what the file lacks. */
#pragma once

#include <gelf.h>
#include <stdbool.h>
#include <string.h>

static inline Elf_Scn *section_of_type(Elf *elf, GElf_Word type, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, header) && header->sh_type == type)
			return section;
	return NULL;
}

static inline Elf_Scn *section_named(Elf *elf, const char *name, GElf_Shdr *header)
{
	size_t names;

	if (elf_getshdrstrndx(elf, &names) < 0)
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, header) &&
		    strcmp(elf_strptr(elf, names, header->sh_name) ?: "", name) == 0)
			return section;
	return NULL;
}

/* Returns whether the section, which may be NULL, has that many bytes at the offset. */
static inline bool section_read(const Elf_Data *data, uint64_t offset, void *ret, size_t size)
{
	if (!data || !data->d_buf || offset > data->d_size || size > data->d_size - offset)
		return false;
	memcpy(ret, (const char *)data->d_buf + offset, size);
	return true;
}
