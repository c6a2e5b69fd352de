#include "event/uprobe.h"

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

#include "build-config.h"

uint64_t uprobe_file_version(const char *file)
{
	uint64_t version = 0;
	struct stat status;

	if (stat(file, &status) < 0)
		return 0;
	/* Not ctime: a chmod or a new link changes that, and leaves the probe good. */
	const uint64_t fields[] = { status.st_dev, status.st_ino, (uint64_t)status.st_size,
		                    (uint64_t)status.st_mtim.tv_sec,
		                    (uint64_t)status.st_mtim.tv_nsec };

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		version = (version ^ fields[i]) * UINT64_C(0x9e3779b97f4a7c15);
		version ^= version >> 32;
	}
	return version ?: 1;
}

#if HAVE_LIBELF

#include <dlfcn.h>
#include <gelf.h>
#include <inttypes.h>
#include <link.h>

#include "base/number.h"
#include "base/suggest.h"
#include "event/elf/eh_frame.h"
#include "event/elf/go.h"
#include "event/elf/mangled.h"
#include "event/elf/return_hazard.h"
#include "event/elf/sections.h"

#define VERSION_HIDDEN 0x8000

/* The best definition so far of the function that is wanted. */
struct search {
	Elf *elf;
	const char *file;
	/* NAME and VERSION, which may be NULL; or an address. */
	const char *name, *version;
	bool by_address;
	uint64_t address;
	/* NAME is as in the source of a C++ or Rust program. */
	bool demangled;

	/* 0 while there is none. An exported default beats an old version, which beats a static. */
	int rank;
	GElf_Sym symbol;
	const char *symbol_name;
	/* Another function of the same name and rank, or 0. */
	uint64_t rival;
	const char *rival_name;
	bool imported, has_symtab;
	struct suggestion nearest;
};

static const char *version_name(Elf *elf, GElf_Versym index)
{
	GElf_Shdr header;
	Elf_Data *data = elf_getdata(section_of_type(elf, SHT_GNU_verdef, &header), NULL);
	GElf_Verdef definition;
	GElf_Verdaux first;

	for (size_t at = 0; data && at < data->d_size && gelf_getverdef(data, (int)at, &definition);
	     at += definition.vd_next) {
		if (definition.vd_ndx == index &&
		    gelf_getverdaux(data, (int)(at + definition.vd_aux), &first))
			return elf_strptr(elf, header.sh_link, first.vda_name);
		if (definition.vd_next == 0)
			break;
	}
	return NULL;
}

static bool is_wanted(const struct search *search, const GElf_Sym *symbol, const char *name)
{
	if (search->by_address)
		return symbol->st_value == search->address;
	return search->demangled ? mangled_is(name, search->name) : strcmp(name, search->name) == 0;
}

static void offer_symbol(struct suggestion *nearest, const char *name)
{
	suggestion_offer(nearest, name);
	if (!nearest->hint[0] && mangled_resembles(name, nearest->word))
		snprintf(nearest->hint, sizeof(nearest->hint), "; did you mean \"%.128s\"?", name);
}

static void consider(struct search *search, const GElf_Sym *symbol, const char *name,
                     GElf_Versym version)
{
	int type = GELF_ST_TYPE(symbol->st_info), rank = 3;

	if (type != STT_FUNC && type != STT_GNU_IFUNC)
		return;
	if (!is_wanted(search, symbol, name)) {
		if (symbol->st_shndx != SHN_UNDEF && search->nearest.word)
			offer_symbol(&search->nearest, name);
		return;
	}
	if (symbol->st_shndx == SHN_UNDEF) {
		search->imported = true;
		return;
	}
	if (search->version &&
	    strcmp(search->version, version_name(search->elf, version & ~VERSION_HIDDEN) ?: "") !=
	            0)
		return;
	/* Of overloaded functions, a static one is as likely to be meant. */
	if (GELF_ST_BIND(symbol->st_info) == STB_LOCAL && !search->demangled)
		rank = 1;
	else if (version & VERSION_HIDDEN)
		rank = 2;
	if (rank > search->rank) {
		search->rank = rank;
		search->symbol = *symbol;
		search->symbol_name = name;
		search->rival = 0;
	} else if (rank == search->rank && symbol->st_value != search->symbol.st_value) {
		search->rival = symbol->st_value;
		search->rival_name = name;
	}
}

static void search_table(struct search *search, GElf_Word type)
{
	GElf_Shdr header = { 0 }, unused;
	Elf_Data *symbols = elf_getdata(section_of_type(search->elf, type, &header), NULL);
	Elf_Data *versions = NULL;
	GElf_Sym symbol;

	if (type == SHT_DYNSYM)
		versions = elf_getdata(section_of_type(search->elf, SHT_GNU_versym, &unused), NULL);
	else
		search->has_symtab = symbols;
	for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
		const char *name = elf_strptr(search->elf, header.sh_link, symbol.st_name);
		GElf_Versym version = 0;

		if (versions)
			gelf_getversym(versions, i, &version);
		if (name)
			consider(search, &symbol, name, version);
	}
}

/* A probe inside an instruction would corrupt the program, so something must vouch for it. */
static int find_address(struct search *search, struct error *error)
{
	search->symbol.st_value = search->address;
	if (eh_frame_has_function(search->elf, search->address) ||
	    go_has_function(search->elf, search->address))
		return 0;
	return error_set(error, -ENOENT,
	                 "%.200s has no function that is known to start at %#" PRIx64
	                 "; give the address that nm shows for a copy with symbols",
	                 search->file, search->address);
}

static int find_function(struct search *search, const char *symbol, struct error *error)
{
	search_table(search, SHT_DYNSYM);
	if (search->rank == 0)
		search_table(search, SHT_SYMTAB);
	if (search->rank == 0 && search->by_address)
		return find_address(search, error);
	if (search->rank == 0 && !search->imported) {
		search->demangled = true;
		search_table(search, SHT_DYNSYM);
		search_table(search, SHT_SYMTAB);
	}
	if (search->rival && strcmp(search->symbol_name, search->rival_name) != 0)
		return error_set(
		        error, -ENOENT,
		        "%.100s has several functions %.64s; name one by its symbol, such as "
		        "%.128s or %.128s",
		        search->file, symbol, search->symbol_name, search->rival_name);
	if (search->rival)
		return error_set(
		        error, -ENOENT,
		        "%.200s has several functions named %.128s; name one by its address, "
		        "such as %#" PRIx64 " or %#" PRIx64,
		        search->file, symbol, search->symbol.st_value, search->rival);
	if (search->rank > 0)
		return 0;
	if (search->imported)
		return error_set(
		        error, -ENOENT,
		        "%.200s only calls %.128s; name the library that defines it (see ldd)",
		        search->file, symbol);
	/* Again, for the nearest name: too slow to look for on the way to every success. */
	search->nearest.word = search->name;
	search_table(search, SHT_DYNSYM);
	search_table(search, SHT_SYMTAB);
	return error_set(error, -ENOENT, "%.200s has no function \"%.128s\"%s", search->file,
	                 symbol,
	                 search->nearest.hint[0] ? search->nearest.hint
	                 : search->has_symtab    ? ""
	                                      : "; it is stripped, so give the function's address");
}

/* This process's own copy of a library. */
struct twin {
	Elf *elf;
	const char *name;
	uintptr_t base;
};

static bool file_has(Elf *elf, uint64_t offset, const void *bytes, size_t size)
{
	Elf_Data *data = elf_getdata_rawchunk(elf, (int64_t)offset, size, ELF_T_BYTE);

	return data && memcmp(data->d_buf, bytes, size) == 0;
}

/* By its headers and notes, which hold the build id: the path may name a newer file by now. */
static int match_twin(struct dl_phdr_info *loaded, UNUSED size_t size, void *userdata)
{
	struct twin *twin = userdata;
	bool has_notes = false;
	GElf_Ehdr header;

	if (!gelf_getehdr(twin->elf, &header) || header.e_phnum != loaded->dlpi_phnum ||
	    !file_has(twin->elf, header.e_phoff, loaded->dlpi_phdr,
	              loaded->dlpi_phnum * sizeof(*loaded->dlpi_phdr)))
		return 0;
	for (int i = 0; i < loaded->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &loaded->dlpi_phdr[i];
		const void *bytes = (const void *)(loaded->dlpi_addr + segment->p_vaddr);

		if (segment->p_type != PT_NOTE)
			continue;
		if (!file_has(twin->elf, segment->p_offset, bytes, segment->p_filesz))
			return 0;
		has_notes = true;
	}
	twin->name = loaded->dlpi_name;
	twin->base = loaded->dlpi_addr;
	return has_notes;
}

/*
 * An IFUNC symbol is a resolver, which runs once and picks the real function for this processor.
 * Running a stranger's code is out of the question, but for a library that this process has loaded
 * anyway, such as libc, the dynamic linker knows the answer.
 */
static bool resolve_ifunc(const struct search *search, uint64_t *ret_address)
{
	struct twin twin = { .elf = search->elf };
	void *library, *function;

	if (dl_iterate_phdr(match_twin, &twin) == 0)
		return false;
	library = dlopen(twin.name, RTLD_LAZY | RTLD_NOLOAD);
	if (!library)
		return false;
	function = search->version ? dlvsym(library, search->name, search->version)
	                           : dlsym(library, search->name);
	dlclose(library);
	*ret_address = (uintptr_t)function - twin.base;
	return function;
}

static bool find_offset(Elf *elf, uint64_t address, uint64_t *ret_offset)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
		    address - segment.p_vaddr < segment.p_filesz) {
			*ret_offset = address - segment.p_vaddr + segment.p_offset;
			return true;
		}
	return false;
}

static int resolve_in(Elf *elf, const struct event_spec *event, uint64_t *ret_offset,
                      struct error *error)
{
	const char *file = event->probe_file, *symbol = event->probe_symbol, *hazard;
	AUTO_FREE char *name = strndup(symbol, strcspn(symbol, "@"));
	struct search search = { .elf = elf, .file = file, .name = name };
	const char *at = strrchr(symbol, '@');
	uint64_t address;
	int r;

	if (!name)
		return error_no_memory(error);
	if (elf_kind(elf) != ELF_K_ELF)
		return error_set(error, -ENOENT, "%.200s is not an ELF program or library", file);
	search.version = at ? at + 1 : NULL;
	search.by_address =
	        strncmp(symbol, "0x", 2) == 0 && number_parse(symbol, 16, &search.address) == 0;
	r = find_function(&search, symbol, error);
	if (r < 0)
		return r;
	address = search.symbol.st_value;
	hazard = event->probe_on_return ? return_hazard_find(elf, search.symbol_name, address)
	                                : NULL;
	if (hazard)
		return error_set(error, -EOPNOTSUPP,
		                 "%.200s %s; count the calls with uprobe: instead", file, hazard);
	if (GELF_ST_TYPE(search.symbol.st_info) == STT_GNU_IFUNC) {
		/* time() and gettimeofday() resolve into the vDSO, which is no part of the file. */
		if (resolve_ifunc(&search, &address) && find_offset(elf, address, ret_offset))
			return 0;
		return error_set(error, -ENOENT,
		                 "%.128s in %.200s is an IFUNC, which picks its code at run time; "
		                 "name the function that it picks instead",
		                 symbol, file);
	}
	if (!find_offset(elf, address, ret_offset))
		return error_set(error, -ENOENT,
		                 "%.200s does not hold the code of %.128s; name the file that runs",
		                 file, symbol);
	if (go_is_program(elf))
		*ret_offset += go_measure_stack_check(elf, *ret_offset);
	return 0;
}

int uprobe_resolve(const struct event_spec *event, uint64_t *ret_offset, struct error *error)
{
	const char *file = event->probe_file;
	AUTO_CLOSE int fd = -1;
	struct stat status;
	Elf *elf;
	int r;

	/* Before the open, which has effects on some devices. */
	r = stat(file, &status);
	if (r == 0 && !S_ISREG(status.st_mode))
		return error_set(error, -ENOENT, "%.200s is not an ELF program or library", file);
	if (r == 0)
		fd = open(file, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	if (fd < 0) {
		bool passes =
		        errno == EACCES || errno == EMFILE || errno == ENFILE || errno == ENOMEM;

		return error_set(error, passes ? -errno : -ENOENT, "cannot read %.200s: %m", file);
	}
	elf_version(EV_CURRENT);
	errno = 0;
	/* Not mapped: a file that is cut short meanwhile would raise SIGBUS. */
	elf = elf_begin(fd, ELF_C_READ, NULL);
	r = resolve_in(elf, event, ret_offset, error);
	/* libelf's want of memory looks like a missing section, which might have mattered. */
	if ((r < 0 || event->probe_on_return) && errno == ENOMEM)
		r = error_no_memory(error);
	elf_end(elf);
	return r;
}

#else

int uprobe_resolve(UNUSED const struct event_spec *event, UNUSED uint64_t *ret_offset,
                   struct error *error)
{
	return error_set(
	        error, -EOPNOTSUPP,
	        "uprobes need libelf, which this build lacks; build with -Dlibelf=enabled");
}

#endif
