#include "event/vendor.h"

#include "build-config.h"
#include "event/catalog.h"

#if HAVE_LIBPFM

#include "base/suggest.h"
#include "event/generic.h"
#include "event/libpfm.h"
#include "event/libpfm_errata.h"
#include "event/spec.h"

#define ALL_LEVELS (PFM_PLM0 | PFM_PLM3 | PFM_PLMH)

const char *vendor_problem(const struct event_catalog *catalog)
{
	if (catalog->libpfm && !catalog->libpfm->library)
		return LIBPFM_FILE " cannot be loaded; install libpfm4";
	return NULL;
}

static bool get_event(const struct libpfm *pfm, int index, pfm_event_info_t *event)
{
	*event = (pfm_event_info_t){ .size = sizeof(*event) };
	return pfm->get_event_info(index, PFM_OS_PERF_EVENT_EXT, event) == PFM_SUCCESS;
}

static bool get_umask(const struct libpfm *pfm, const pfm_event_info_t *event, int index,
                      pfm_event_attr_info_t *umask)
{
	*umask = (pfm_event_attr_info_t){ .size = sizeof(*umask) };
	return pfm->get_event_attr_info(event->idx, index, PFM_OS_PERF_EVENT_EXT, umask) ==
	               PFM_SUCCESS &&
	       umask->type == PFM_ATTR_UMASK;
}

/* The event is known, so the way out is among its unit masks. */
static int refuse(const struct libpfm *pfm, const char *name, int code, struct error *error)
{
	const char *pmu_end = strstr(name, "::"), *start = pmu_end ? pmu_end + 2 : name;
	const char *rest = start + strcspn(start, ":.");
	AUTO_FREE char *base = strndup(name, (size_t)(rest - name));
	struct suggestion nearest = { .word = *rest ? rest + 1 : rest };
	AUTO_CLEAR(buffer) umasks = { 0 };
	pfm_event_attr_info_t umask;
	pfm_event_info_t event;

	if (!base)
		return error_no_memory(error);
	if (code == PFM_ERR_NOTSUPP)
		return error_set(error, -ENOENT, "this machine lacks the PMU of \"%.128s\"", name);
	if (!get_event(pfm, pfm->find_event(base), &event))
		event.nattrs = 0;
	for (int i = 0; i < event.nattrs; i++)
		if (get_umask(pfm, &event, i, &umask)) {
			suggestion_offer(&nearest, umask.name);
			buffer_printf(&umasks, "%s%s", umasks.size ? ", " : "; its unit masks are ",
			              umask.name);
		}
	return error_set(error, -ENOENT, "libpfm4 cannot encode \"%.128s\": %s%s", name,
	                 pfm->strerror(code),
	                 nearest.hint[0] && nearest.distance > 0 ? nearest.hint
	                                                         : buffer_string(&umasks) ?: "");
}

static pfm_pmu_info_t pmu_of(const struct libpfm *pfm, int index)
{
	pfm_pmu_info_t pmu = { .size = sizeof(pmu), .name = "" };
	pfm_event_info_t event;

	if (get_event(pfm, index, &event))
		pfm->get_pmu_info(event.pmu, &pmu);
	return pmu;
}

static int encode(const struct libpfm *pfm, const char *name, struct perf_event_attr *ret)
{
	/* The library may have been built with a larger struct than these headers have. */
	union {
		struct perf_event_attr attr;
		char room[256];
	} out = { .room = { 0 } };
	AUTO_FREE char *full_name = NULL;
	pfm_perf_encode_arg_t argument = { &out.attr, &full_name, sizeof(argument) };
	int r = pfm->get_os_event_encoding(name, ALL_LEVELS, PFM_OS_PERF_EVENT_EXT, &argument);
	/* Unasked, it leaves guests out, which the msr and uncore PMUs refuse to do. */
	bool guests = strcasestr(name, ":mg") || strcasestr(name, ":mh");
	pfm_pmu_info_t pmu;

	if (r != PFM_SUCCESS)
		return r;
	pmu = pmu_of(pfm, argument.idx);
	/* For a PMU that sysfs lacks it may name the CPU's, which would count something else. */
	if (out.attr.type == PERF_TYPE_RAW && pmu.type == PFM_PMU_TYPE_UNCORE)
		return PFM_ERR_NOTSUPP;
	if (!libpfm_correct(pmu.name, name, full_name, &out.attr))
		return PFM_ERR_FEATCOMB;
	*ret = (struct perf_event_attr){
		.type = out.attr.type,
		.config = out.attr.config,
		.config1 = out.attr.config1,
		.config2 = out.attr.config2,
		.exclude_user = out.attr.exclude_user,
		.exclude_kernel = out.attr.exclude_kernel,
		.exclude_hv = out.attr.exclude_hv,
		.exclude_host = guests && out.attr.exclude_host,
		.exclude_guest = guests && out.attr.exclude_guest,
		.pinned = out.attr.pinned,
		.exclusive = out.attr.exclusive,
	};
	return PFM_SUCCESS;
}

static bool get_pmu(const struct libpfm *pfm, int index, pfm_pmu_info_t *pmu)
{
	*pmu = (pfm_pmu_info_t){ .size = sizeof(*pmu) };
	return pfm->get_pmu_info((pfm_pmu_t)index, pmu) == PFM_SUCCESS && pmu->is_present &&
	       pmu->type != PFM_PMU_TYPE_OS_GENERIC;
}

static const struct pmu *find_owner(const struct pmu_list *pmus, uint32_t type)
{
	for (size_t i = 0; i < pmus->count; i++)
		if (pmus->pmus[i].type == type)
			return &pmus->pmus[i];
	return NULL;
}

/*
 * On a hybrid machine the first processor that has a name need not be the one that is meant. Any
 * box of an uncore PMU serves for all, since libpfm4 may know fewer than there are.
 */
static int encode_for(const struct event_catalog *catalog, const char *name, const struct pmu *pmu,
                      struct perf_event_attr *ret)
{
	const struct libpfm *pfm = catalog->libpfm;
	bool any_raw = pmu->core && !pmu->cpus;
	pfm_pmu_info_t info;

	for (int i = 0; i < PFM_PMU_MAX; i++) {
		struct perf_event_attr attr;
		const struct pmu *owner;
		char qualified[256];

		if (!get_pmu(pfm, i, &info) ||
		    snprintf(qualified, sizeof(qualified), "%s::%s", info.name, name) >=
		            (int)sizeof(qualified) ||
		    encode(pfm, qualified, &attr) != PFM_SUCCESS)
			continue;
		owner = find_owner(&catalog->pmus, attr.type);
		if (owner && pmu_are_boxes(owner, pmu))
			attr.type = pmu->type;
		if (attr.type == pmu->type || (any_raw && attr.type == PERF_TYPE_RAW)) {
			*ret = attr;
			return 0;
		}
	}
	return -ENOENT;
}

int vendor_encode(struct event_catalog *catalog, const char *name, const struct pmu *pmu,
                  struct perf_event_attr *ret, struct error *error)
{
	int r = libpfm_load(&catalog->libpfm);

	if (r <= 0)
		return r < 0 ? error_no_memory(error) : -ENOENT;
	if (pmu)
		return encode_for(catalog, name, pmu, ret);
	r = encode(catalog->libpfm, name, ret);
	if (r == PFM_SUCCESS)
		return 0;
	if (r == PFM_ERR_NOMEM)
		return error_no_memory(error);
	return r == PFM_ERR_NOTFOUND ? -ENOENT : refuse(catalog->libpfm, name, r, error);
}

/* A name without a processor in front counts on each core PMU that has it. */
static int add_other_cores(struct event_catalog *catalog, const char *name, const struct pmu *first,
                           struct event_spec *event, struct error *error)
{
	int r = 0;

	for (size_t i = 0; r >= 0 && i < catalog->pmus.count; i++) {
		const struct pmu *pmu = &catalog->pmus.pmus[i];
		struct perf_event_attr attr;

		if (pmu->core && pmu != first && encode_for(catalog, name, pmu, &attr) == 0)
			r = event_spec_add_part(event, pmu->name, &attr, pmu->cpus, error);
	}
	return r;
}

/* libpfm4 gives the first box of an uncore PMU, and a name without one in front means them all. */
static int add_boxes(const struct pmu_list *pmus, const struct pmu *first,
                     struct perf_event_attr attr, struct event_spec *event, struct error *error)
{
	int r = 0;

	for (const struct pmu *pmu = pmus->pmus; r >= 0 && pmu < pmus->pmus + pmus->count; pmu++) {
		attr.type = pmu->type;
		if (pmu != first && pmu_are_boxes(pmu, first))
			r = event_spec_add_part(event, pmu->name, &attr, pmu->cpus, error);
	}
	return r;
}

static int add_event(struct event_catalog *catalog, const char *name,
                     const struct perf_event_attr *attr, struct event_list *list,
                     struct error *error)
{
	const struct pmu *pmu = find_owner(&catalog->pmus, attr->type);
	struct event_spec *event;
	int r;

	if (attr->type == PERF_TYPE_SOFTWARE || (!pmu && attr->type < PERF_TYPE_MAX))
		return generic_add(catalog, attr, list, error);
	if (!pmu)
		return error_set(error, -ENOENT, "this machine lacks the PMU of \"%.128s\"", name);
	r = event_list_add(list, pmu->kind, &event, error);
	if (r >= 0)
		r = event_spec_add_part(event, pmu->name, attr, pmu->cpus, error);
	if (r < 0 || strstr(name, "::"))
		return r;
	if (pmu->core && event_catalog_is_hybrid(catalog))
		return add_other_cores(catalog, name, pmu, event, error);
	return add_boxes(&catalog->pmus, pmu, *attr, event, error);
}

int vendor_resolve(struct event_catalog *catalog, const char *name, struct event_list *list,
                   struct error *error)
{
	static const char *const sampling[] = { ":period", ":freq", ":precise", ":hw_smpl" };
	struct perf_event_attr attr = { 0 };
	struct event_spec *event;
	int r = vendor_encode(catalog, name, NULL, &attr, error);

	if (r >= 0)
		r = add_event(catalog, name, &attr, list, error);
	if (r < 0)
		return r;
	event = &list->events[list->count - 1];
	event->has_levels = attr.exclude_user || attr.exclude_kernel;
	for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(sampling); i++)
		if (strstr(name, sampling[i]))
			r = event_spec_ignore(event, sampling[i] + 1, error);
	return r;
}

static int browse_event(const struct libpfm *pfm, const pfm_pmu_info_t *pmu, int index,
                        event_browse_fn callback, void *userdata)
{
	bool core = pmu->type == PFM_PMU_TYPE_CORE, has_umasks = false;
	char name[512];
	struct event_entry entry = { name, core ? EVENT_CORE : EVENT_UNCORE };
	pfm_event_attr_info_t umask;
	pfm_event_info_t event;
	int r = 0, length;

	if (!get_event(pfm, index, &event))
		return 0;
	length = snprintf(name, sizeof(name) / 2, "%.64s%s%.128s", core ? "" : pmu->name,
	                  core ? "" : "::", event.name);
	for (int i = 0; r >= 0 && i < event.nattrs; i++) {
		if (!get_umask(pfm, &event, i, &umask))
			continue;
		has_umasks = true;
		snprintf(name + length, sizeof(name) / 2, ":%s", umask.name);
		entry.description = umask.desc ?: "";
		r = callback(userdata, &entry);
	}
	entry.description = event.desc ?: "";
	return has_umasks ? r : callback(userdata, &entry);
}

int vendor_browse(struct event_catalog *catalog, event_browse_fn callback, void *userdata)
{
	int r = libpfm_load(&catalog->libpfm);
	pfm_pmu_info_t pmu;

	if (r <= 0)
		return r;
	for (int i = 0; r >= 0 && i < PFM_PMU_MAX; i++) {
		if (!get_pmu(catalog->libpfm, i, &pmu))
			continue;
		for (int index = pmu.first_event; r >= 0 && index >= 0;
		     index = catalog->libpfm->get_event_next(index))
			r = browse_event(catalog->libpfm, &pmu, index, callback, userdata);
	}
	return r < 0 ? r : 0;
}

#else

int vendor_encode(UNUSED struct event_catalog *catalog, UNUSED const char *name,
                  UNUSED const struct pmu *pmu, UNUSED struct perf_event_attr *ret,
                  UNUSED struct error *error)
{
	return -ENOENT;
}

int vendor_resolve(UNUSED struct event_catalog *catalog, UNUSED const char *name,
                   UNUSED struct event_list *list, UNUSED struct error *error)
{
	return -ENOENT;
}

int vendor_browse(UNUSED struct event_catalog *catalog, UNUSED event_browse_fn callback,
                  UNUSED void *userdata)
{
	return 0;
}

const char *vendor_problem(UNUSED const struct event_catalog *catalog)
{
	return "this build lacks libpfm4";
}

#endif
