#include "event/pmu.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <math.h>

#include "base/file.h"

#define UNCORE_PREFIX "uncore_"

const struct pmu pmu_absent_core = { "cpu", NULL, PERF_TYPE_RAW, EVENT_CORE, .core = true };

static bool is_absent(int r)
{
	return r == -ENOENT || r == -ENOTDIR || r == -ENAMETOOLONG;
}

/* Returns whether the PMU has that file. */
static int read_cpus(struct pmu *pmu, const char *file)
{
	AUTO_FREE char *text = NULL;
	int r = file_read_string(&text, "%s/%s", pmu->path, file);

	if (r < 0)
		return is_absent(r) ? 0 : r;
	r = cpu_map_parse(text, &pmu->cpus, NULL);
	return r < 0 ? r : 1;
}

static int classify(struct pmu *pmu)
{
	static const struct {
		const char *name;
		enum event_kind kind;
	} fixed[] = {
		{ "software", EVENT_SOFTWARE },     { "tracepoint", EVENT_TRACEPOINT },
		{ "breakpoint", EVENT_BREAKPOINT }, { "uprobe", EVENT_UPROBE },
		{ "kprobe", EVENT_TRACEPOINT },     { "msr", EVENT_MSR },
	};
	int r;

	for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
		if (strcmp(pmu->name, fixed[i].name) == 0) {
			pmu->kind = fixed[i].kind;
			return 0;
		}
	pmu->kind = EVENT_CORE;
	r = read_cpus(pmu, "cpus");
	pmu->vacant = r > 0 && pmu->cpus->count == 0;
	pmu->core = (r > 0 && !pmu->vacant) || strcmp(pmu->name, "cpu") == 0;
	if (r != 0 || pmu->core)
		return r;
	r = read_cpus(pmu, "cpumask");
	if (r > 0)
		pmu->kind = EVENT_UNCORE;
	return r;
}

static void pmu_clear(struct pmu *pmu)
{
	free((char *)pmu->name);
	free(pmu->path);
	cpu_map_free(pmu->cpus);
}

static int add_pmu(struct pmu_list *list, const char *devices, const char *name)
{
	struct pmu *pmu;
	int64_t type;
	int r = file_read_int(&type, "%s/%s/type", devices, name);

	/* Its driver was unloaded meanwhile. */
	if (r < 0)
		return is_absent(r) ? 0 : r;
	pmu = &list->pmus[list->count++];
	pmu->type = (uint32_t)type;
	pmu->name = strdup(name);
	if (!pmu->name)
		return -ENOMEM;
	if (asprintf(&pmu->path, "%s/%s", devices, name) < 0) {
		pmu->path = NULL;
		return -ENOMEM;
	}
	r = classify(pmu);
	list->n_core += pmu->core;
	return r;
}

int pmu_list_read(struct pmu_list *list, const char *sysfs, struct error *error)
{
	AUTO_CLEAR(pmu_list) found = { 0 };
	AUTO_CLEAR(listing) names = { 0 };
	AUTO_CLEAR(buffer) path = { 0 };
	const char *devices;
	int r;

	buffer_printf(&path, "%s/bus/event_source/devices", sysfs);
	devices = buffer_string(&path);
	if (!devices)
		return error_no_memory(error);
	r = listing_read(&names, AT_FDCWD, "%s", devices);
	if (r < 0 && !is_absent(r))
		return error_set(error, r, "cannot read %s: %s", devices, strerror(-r));
	found.pmus = calloc(names.count + 1, sizeof(*found.pmus));
	if (!found.pmus)
		return error_no_memory(error);
	for (size_t i = 0; i < names.count; i++) {
		r = add_pmu(&found, devices, listing_name(&names, i));
		if (r < 0)
			return error_set(error, r == -EINVAL ? -EBADMSG : r,
			                 "cannot read %s/%s: %s", devices, listing_name(&names, i),
			                 strerror(-r));
	}
	/* A lone core PMU lists the CPUs that are online now, and covers those that come later. */
	for (size_t i = 0; i < found.count && found.n_core == 1; i++)
		if (found.pmus[i].core)
			cpu_map_free(TAKE_PTR(found.pmus[i].cpus));
	*list = TAKE(found, (struct pmu_list){ 0 });
	return 0;
}

void pmu_list_clear(struct pmu_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		pmu_clear(&list->pmus[i]);
	free(list->pmus);
	*list = (struct pmu_list){ 0 };
}

const struct pmu *pmu_list_find(const struct pmu_list *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(list->pmus[i].name, name) == 0)
			return &list->pmus[i];
	return NULL;
}

size_t pmu_family_length(const char *name)
{
	const char *last = strrchr(name, '_');
	size_t length = strlen(name);

	/* Arm's drivers number their boxes by address, in hex. */
	if (last && last[1 + strspn(last + 1, "0123456789abcdef")] == '\0' &&
	    strpbrk(last, "0123456789"))
		return (size_t)(last - name);
	while (length > 0 && isdigit((unsigned char)name[length - 1]))
		length--;
	return length;
}

bool pmu_are_boxes(const struct pmu *a, const struct pmu *b)
{
	size_t length = pmu_family_length(a->name);

	return a->kind == EVENT_UNCORE && b->kind == EVENT_UNCORE &&
	       length == pmu_family_length(b->name) && strncmp(a->name, b->name, length) == 0;
}

static bool name_matches(const char *name, const char *pattern)
{
	size_t length = strlen(pattern);

	return fnmatch(pattern, name, 0) == 0 ||
	       (length == pmu_family_length(name) && strncmp(name, pattern, length) == 0);
}

bool pmu_matches(const struct pmu *pmu, const char *pattern)
{
	size_t prefix = strlen(UNCORE_PREFIX);

	return name_matches(pmu->name, pattern) ||
	       (strncmp(pmu->name, UNCORE_PREFIX, prefix) == 0 &&
	        name_matches(pmu->name + prefix, pattern));
}

const char *pmu_refusal(const struct pmu *pmu)
{
	static const char samples[] = "this PMU only samples or traces, and has nothing to count";
	/* The kernel takes the probes' config1 for a pointer, so it must never come from text. */
	static const struct {
		const char *pattern, *reason;
	} refused[] = {
		{ "uprobe", "the uprobe PMU takes no terms; write uprobe:FILE:SYMBOL" },
		{ "kprobe", "the kprobe PMU takes no terms; add the probe with `perf probe`, and "
		            "count it as probe:NAME" },
		{ "breakpoint", "the breakpoint PMU takes no terms; write mem:ADDRESS" },
		{ "intel_pt", samples },
		{ "intel_bts", samples },
		{ "ibs_*", samples },
		{ "arm_spe*", samples },
		{ "cs_etm", samples },
	};

	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		if (fnmatch(refused[i].pattern, pmu->name, 0) == 0)
			return refused[i].reason;
	return pmu->vacant ? "this machine has no online core of that type" : NULL;
}

/* PMU_CONFIG_WORDS if it is none of them. */
static unsigned find_config_word(const char *name)
{
	static const char *const words[PMU_CONFIG_WORDS] = { "config", "config1", "config2" };
	unsigned word = 0;

	while (word < PMU_CONFIG_WORDS && strcmp(name, words[word]) != 0)
		word++;
	return word;
}

/* "config:0-7,32-35" */
static int parse_format(char *text, struct pmu_format *ret)
{
	struct pmu_format format = { .word = find_config_word(strsep(&text, ":")) };
	AUTO(cpu_map) bits = NULL;
	int r;

	if (!text || format.word == PMU_CONFIG_WORDS)
		return -EBADMSG;
	/* Bit ranges are spelled like CPU lists. */
	r = cpu_map_parse(text, &bits, NULL);
	if (r < 0)
		return r == -ENOMEM ? r : -EBADMSG;
	if (bits->count == 0 || bits->cpus[bits->count - 1] > 63)
		return -EBADMSG;
	for (size_t i = 0; i < bits->count; i++)
		format.mask |= UINT64_C(1) << bits->cpus[i];
	*ret = format;
	return 0;
}

static int find_x86_format(const char *term, struct pmu_format *ret)
{
	static const struct {
		const char *term;
		struct pmu_format format;
	} formats[] = {
		{ "event", { 0, 0xf000000ff } }, { "umask", { 0, 0xff000000ff00 } },
		{ "edge", { 0, 1 << 18 } },      { "any", { 0, 1 << 21 } },
		{ "inv", { 0, 1 << 23 } },       { "cmask", { 0, 0xff000000 } },
		{ "ldlat", { 1, 0xffff } },      { "offcore_rsp", { 1, UINT64_MAX } },
		{ "frontend", { 1, 0xffffff } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (strcmp(term, formats[i].term) == 0) {
			*ret = formats[i].format;
			return 0;
		}
	return -ENOENT;
}

int pmu_read_format(const struct pmu *pmu, const char *term, struct pmu_format *ret)
{
	AUTO_FREE char *text = NULL;
	unsigned word = find_config_word(term);
	int r;

	if (word < PMU_CONFIG_WORDS) {
		*ret = (struct pmu_format){ word, UINT64_MAX };
		return 0;
	}
	if (!pmu->path)
		return find_x86_format(term, ret);
	r = file_read_string(&text, "%s/format/%s", pmu->path, term);
	if (r < 0)
		return is_absent(r) || r == -EISDIR ? -ENOENT : r;
	return parse_format(text, ret);
}

static int list_folder(const struct pmu *pmu, const char *folder, struct listing *listing)
{
	int r = pmu->path ? listing_read(listing, AT_FDCWD, "%s/%s", pmu->path, folder) : 0;

	return is_absent(r) ? 0 : r;
}

int pmu_list_formats(const struct pmu *pmu, struct listing *listing)
{
	return list_folder(pmu, "format", listing);
}

static bool describes_alias(const char *file)
{
	static const char *const suffixes[] = { ".scale", ".unit", ".per-pkg", ".snapshot" };
	const char *suffix = strrchr(file, '.');

	for (size_t i = 0; suffix && i < ARRAY_SIZE(suffixes); i++)
		if (strcmp(suffix, suffixes[i]) == 0)
			return true;
	return false;
}

int pmu_list_aliases(const struct pmu *pmu, struct listing *listing)
{
	int r = list_folder(pmu, "events", listing);
	size_t kept = 0;

	for (size_t i = 0; i < listing->count; i++)
		if (describes_alias(listing_name(listing, i)))
			free(listing->entries[i]);
		else
			listing->entries[kept++] = listing->entries[i];
	listing->count = kept;
	return r;
}

static int read_alias_file(const struct pmu *pmu, const char *name, const char *suffix, char **ret)
{
	int r = file_read_string(ret, "%s/events/%s%s", pmu->path, name, suffix);

	return *suffix && is_absent(r) ? 0 : r;
}

static int load_alias(const struct pmu *pmu, const char *name, struct pmu_alias *alias)
{
	AUTO_FREE char *scale = NULL, *snapshot = NULL;
	char *end;
	int r = read_alias_file(pmu, name, "", &alias->terms);

	if (r >= 0)
		r = read_alias_file(pmu, name, ".unit", &alias->unit);
	if (r >= 0)
		r = read_alias_file(pmu, name, ".scale", &scale);
	if (r >= 0)
		r = read_alias_file(pmu, name, ".snapshot", &snapshot);
	if (r < 0)
		return r;
	alias->snapshot = snapshot && strcmp(snapshot, "0") != 0;
	alias->scale = strtod(scale ?: "1", &end);
	return *end || !isfinite(alias->scale) || alias->scale <= 0 ? -EBADMSG : 0;
}

int pmu_read_alias(const struct pmu *pmu, const char *name, struct pmu_alias *alias)
{
	AUTO_CLEAR(listing) names = { 0 };
	int r = pmu_list_aliases(pmu, &names);

	for (size_t i = 0; i < names.count; i++)
		if (strcasecmp(listing_name(&names, i), name) == 0)
			return load_alias(pmu, listing_name(&names, i), alias);
	return r < 0 ? r : -ENOENT;
}

void pmu_alias_clear(struct pmu_alias *alias)
{
	free(alias->terms);
	free(alias->unit);
	*alias = (struct pmu_alias){ 0 };
}
