#include "event/elf/go.h"

#include "event/elf/sections.h"

/* The header of the table of functions, on a 64-bit machine. */
struct table {
	uint32_t magic;
	uint8_t padding[2], instruction_size, pointer_size;
	uint64_t n_functions, n_files;
	/* 0 in a position-independent program, and from Go 1.26. */
	uint64_t text_start;
	uint64_t other_tables[4];
	/* The offset of its entries. One more than n_functions says where the text ends. */
	uint64_t entries;
};

struct entry {
	uint32_t start;
	uint32_t description;
};

#define GO_1_18_MAGIC 0xfffffff0
#define GO_1_20_MAGIC 0xfffffff1

/* The longest stack check has 26 bytes. */
#define CHECK_LIMIT 32

static Elf_Scn *find_table(Elf *elf)
{
	GElf_Shdr unused;

	return section_named(elf, ".gopclntab", &unused)
	               ?: section_named(elf, ".data.rel.ro.gopclntab", &unused);
}

bool go_is_program(Elf *elf)
{
	GElf_Shdr unused;

	return find_table(elf) || section_named(elf, ".go.buildinfo", &unused);
}

static bool read_entry(const Elf_Data *data, const struct table *table, uint64_t index,
                       struct entry *ret)
{
	return section_read(data, table->entries + index * sizeof(*ret), ret, sizeof(*ret));
}

/* Go's text starts with the section only if it fills that, and no C code is linked in front. */
static uint64_t find_text(Elf *elf, const Elf_Data *data, const struct table *table)
{
	struct entry end;
	GElf_Shdr text;

	if (table->text_start || !section_named(elf, ".text", &text) ||
	    !read_entry(data, table, table->n_functions, &end))
		return table->text_start;
	return text.sh_size - end.start < CHECK_LIMIT ? text.sh_addr : 0;
}

bool go_has_function(Elf *elf, uint64_t address)
{
	const Elf_Data *data = elf_rawdata(find_table(elf), NULL);
	struct table table;
	struct entry entry;
	uint64_t text;

	if (!section_read(data, 0, &table, sizeof(table)) ||
	    table.pointer_size != sizeof(uint64_t) ||
	    (table.magic != GO_1_18_MAGIC && table.magic != GO_1_20_MAGIC))
		return false;
	text = find_text(elf, data, &table);
	for (uint64_t i = 0; text && i < table.n_functions && read_entry(data, &table, i, &entry);
	     i++)
		if (text + entry.start == address)
			return true;
	return false;
}

/* Returns the length of the instruction if the code starts with it, and else 0. */
static size_t match(const uint8_t *code, const char *opcode, size_t operand_size)
{
	return memcmp(code, opcode, strlen(opcode)) == 0 ? strlen(opcode) + operand_size : 0;
}

static uint64_t measure_x86(const uint8_t *code)
{
	/* lea -FRAME(%rsp),%r12; or for a huge frame mov %rsp,%r12; sub $FRAME,%r12; jb. */
	size_t at = match(code, "\x4c\x8d\x64\x24", 1) ?: match(code, "\x4c\x8d\xa4\x24", 4);
	size_t compare, jump;

	if (match(code, "\x49\x89\xe4\x49\x81\xec", 4)) {
		at = match(code, "\x49\x89\xe4\x49\x81\xec", 4);
		at += match(code + at, "\x72", 1) ?: match(code + at, "\x0f\x82", 4);
	}
	/* cmp 16(%r14) with %rsp or %r12; jbe. */
	compare =
	        match(code + at, "\x49\x3b\x66\x10", 0) ?: match(code + at, "\x4d\x3b\x66\x10", 0);
	at += compare;
	jump = match(code + at, "\x76", 1) ?: match(code + at, "\x0f\x86", 4);
	return compare && jump ? at + jump : 0;
}

static uint64_t measure_arm64(const uint8_t *code)
{
	/* ldr x16, [x28, #16] comes first, and b.ls last. */
	const uint32_t load_guard = 0xf9400b90, branch = 0x54000009, branch_bits = 0xff00001f;
	uint32_t words[CHECK_LIMIT / sizeof(uint32_t)];

	memcpy(words, code, sizeof(words));
	for (size_t i = 1; words[0] == load_guard && i < CHECK_LIMIT / sizeof(uint32_t); i++)
		if ((words[i] & branch_bits) == branch)
			return (i + 1) * sizeof(uint32_t);
	return 0;
}

uint64_t go_measure_stack_check(Elf *elf, uint64_t offset)
{
	const Elf_Data *code = elf_getdata_rawchunk(elf, (int64_t)offset, CHECK_LIMIT, ELF_T_BYTE);
	GElf_Ehdr header;

	if (!code || !gelf_getehdr(elf, &header))
		return 0;
	if (header.e_machine == EM_X86_64)
		return measure_x86(code->d_buf);
	return header.e_machine == EM_AARCH64 ? measure_arm64(code->d_buf) : 0;
}
