#include "event/elf/return_hazard.h"

#include <fnmatch.h>
#include <stdbool.h>

#include "base/cleanup.h"
#include "event/elf/go.h"
#include "event/elf/sections.h"

#define THROWS "can throw exceptions, which abort it if they pass a uretprobe"
#define SWITCHES "can switch between stacks, which a uretprobe cannot follow"
#define HOSTS "runs other libraries than libc, and an exception of theirs would abort it"

/* Symbols, defined or only used. */
static const struct {
	const char *pattern, *hazard;
} signs[] = {
	{ "_Unwind_*", THROWS },
	{ "__cxa_@(throw|rethrow)*", THROWS },
	{ "__gxx_personality*", THROWS },
	{ "@(swapcontext|setcontext|sigaltstack)?(@*)", SWITCHES },
	{ "dl?(m)open?(@*)", HOSTS },
	{ "caml_startup*", "is an OCaml program, whose collector a uretprobe would mislead" },
};

static const char *find_sign(const char *name)
{
	for (size_t i = 0; name && i < ARRAY_SIZE(signs); i++)
		if (fnmatch(signs[i].pattern, name, FNM_EXTMATCH) == 0)
			return signs[i].hazard;
	return NULL;
}

static const char *search_symbols(Elf *elf, GElf_Word type)
{
	GElf_Shdr header = { 0 };
	Elf_Data *symbols = elf_getdata(section_of_type(elf, type, &header), NULL);
	const char *hazard = NULL;
	GElf_Sym symbol;

	for (int i = 0; !hazard && symbols && gelf_getsym(symbols, i, &symbol); i++)
		hazard = find_sign(elf_strptr(elf, header.sh_link, symbol.st_name));
	return hazard;
}

static bool is_libc(const char *library)
{
	static const char parts[] = "@(ld-*|lib@(c|m|dl|rt|pthread|util|resolv).@(so|musl)*)";

	return library && fnmatch(parts, library, FNM_EXTMATCH) == 0;
}

/* Whether it needs any library but libc. Those are not searched: only the loader can find them. */
static bool search_dynamic(Elf *elf, bool *ret_pie)
{
	GElf_Shdr header = { 0 };
	Elf_Data *entries = elf_getdata(section_of_type(elf, SHT_DYNAMIC, &header), NULL);
	bool foreign = false;
	GElf_Dyn entry;

	*ret_pie = false;
	for (int i = 0; entries && gelf_getdyn(entries, i, &entry); i++) {
		*ret_pie |= entry.d_tag == DT_FLAGS_1 && entry.d_un.d_val & DF_1_PIE;
		if (entry.d_tag == DT_NEEDED)
			foreign |= !is_libc(elf_strptr(elf, header.sh_link, entry.d_un.d_val));
	}
	return foreign;
}

const char *return_hazard_find(Elf *elf, const char *symbol, uint64_t address)
{
	GElf_Ehdr file = { 0 };
	GElf_Shdr unused;
	bool pie, foreign = search_dynamic(elf, &pie);
	const char *hazard;

	gelf_getehdr(elf, &file);
	if (go_is_program(elf))
		return "is a Go program, which a uretprobe kills when a stack grows";
	hazard = search_symbols(elf, SHT_DYNSYM) ?: search_symbols(elf, SHT_SYMTAB);
	if (hazard || section_named(elf, ".gcc_except_table", &unused))
		return hazard ?: THROWS;
	if (file.e_type != ET_EXEC && !pie)
		return "is a library, and an exception that its user throws through a uretprobe "
		       "aborts that program";
	if (foreign)
		return HOSTS;
	/* These are jumped to, so what the probe would replace is no return address. */
	if (!symbol || address == file.e_entry || strstr(symbol, ".cold"))
		return "may reach that code by a jump, and a uretprobe would then corrupt its "
		       "stack";
	return NULL;
}
