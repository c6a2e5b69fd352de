#include "event/elf/eh_frame.h"

#include <stddef.h>

#include "event/elf/sections.h"

/* How each record begins. */
struct record {
	uint32_t length;
	/* 0 in a record that describes no function. */
	uint32_t common;
	/* On x86-64 and arm64 it is relative to this field. */
	int32_t start;
};

bool eh_frame_has_function(Elf *elf, uint64_t address)
{
	GElf_Shdr header = { 0 };
	const Elf_Data *data = elf_rawdata(section_named(elf, ".eh_frame", &header), NULL);
	struct record record;

	for (uint64_t at = 0; section_read(data, at, &record, sizeof(record)) && record.length > 0;
	     at += sizeof(record.length) + record.length)
		if (record.common != 0 &&
		    header.sh_addr + at + offsetof(struct record, start) + record.start == address)
			return true;
	return false;
}
