#include "open/request.h"

#include <sys/param.h>

#include "config/set_reader.h"
#include "open/quota.h"
#include "service/privileges.h"
#include "target/task/proc.h"

/* The parameter's name stands where a file's would. */
#define SOURCE "config"

static void add_base(struct open_request *request, struct set *set)
{
	request->bases[request->n_bases] = base_set_of(set);
	set_config_ref(request->bases[request->n_bases++].config);
}

static int add_like(struct open_request *request, const struct set_table *table,
                    const struct open_parameters *parameters, struct refusal *refusal)
{
	struct set *like = set_table_find(table, parameters->like);
	int r;

	if (!like)
		return refuse(refusal, REFUSAL_NO_SUCH_SET, "%s", parameters->like);
	if (request->restricted && !cover_is_offered(like))
		return refuse(refusal, REFUSAL_NOT_COVERED,
		              "the set %s is not counting, and so covers nothing",
		              parameters->like);
	add_base(request, like);
	request->like = true;
	request->has_row = parameters->row;
	r = parameters->row ? set_find_row(like, parameters->row, &request->row) : 0;
	return r == -ENOENT ? refuse(refusal, REFUSAL_NO_SUCH_ROW, "%s", parameters->like) : r;
}

int open_request_init(struct open_request *request, const struct set_table *table, const char *name,
                      const struct open_client *client, const struct open_parameters *parameters,
                      struct refusal *refusal)
{
	request->name = strdup(name);
	request->text = strdup(parameters->config);
	request->restricted = !client->privileged;
	request->tracefs_fd = table->config->tracefs_fd;
	request->bases = calloc(set_table_count(table) + 1, sizeof(*request->bases));
	if (!request->name || !request->text || !request->bases)
		return -ENOMEM;
	if (parameters->like)
		return add_like(request, table, parameters, refusal);
	for (size_t i = 0; request->restricted && i < set_table_count(table); i++)
		if (cover_is_offered(table->sets[i]))
			add_base(request, table->sets[i]);
	return 0;
}

static void drop_choices(struct open_request *request)
{
	while (request->n_choices > 0)
		set_config_unref(request->choices[--request->n_choices].config);
}

static void drop_bases(struct open_request *request)
{
	while (request->n_bases > 0)
		set_config_unref(request->bases[--request->n_bases].config);
}

void open_request_clear(struct open_request *request)
{
	drop_choices(request);
	drop_bases(request);
	row_target_clear(&request->row);
	refusal_clear(&request->refusal);
	free(request->bases);
	free(request->text);
	free(request->name);
	*request = (struct open_request){ 0 };
}

/* With a dot at its end, a name stands for all the keys that begin so. */
static bool is_key(const char *key, const char *name)
{
	return strncasecmp(key, name, strlen(name) + !strchr(name, '.')) == 0;
}

static const char *why_senseless(const char *key)
{
	if (is_key(key, "history") || is_key(key, "history-max") || is_key(key, "keep"))
		return "keeps no history";
	if (is_key(key, "export"))
		return "is never exported";
	if (is_key(key, "remainder"))
		return "has no remainder";
	if (is_key(key, "enabled"))
		return "counts as long as the call lasts";
	return is_key(key, "alert.") ? "raises no alerts" : NULL;
}

/* A list of what is allowed, so that a key that is added later is not. */
static bool is_for_all(const char *key)
{
	static const char *const names[] = {
		"events", "event.", "metric.",  "use",      "cpus",
		"split",  "by",     "interval", "max-rows", "max-keys"
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (is_key(key, names[i]))
			return true;
	for (enum scope scope = SCOPE_PID; scope <= SCOPE_POD; scope++)
		if (is_key(key, scope_name(scope)))
			return true;
	return false;
}

static void check_entry(struct open_request *request, const struct ini_entry *entry,
                        struct report *report)
{
	const char *why = why_senseless(entry->key);

	request->has_interval |= is_key(entry->key, "interval");
	if (why)
		report_mistake(report, entry->origin,
		               "a set that a client opens %s; remove %.128s, or put the set in the "
		               "daemon's config",
		               why, entry->key);
	else if (request->restricted && set_reader_has_key(entry->key) && !is_for_all(entry->key))
		refuse(&request->refusal, REFUSAL_NOT_COVERED, "only root may set %.128s",
		       entry->key);
}

/* The section borrows from the file. */
static struct ini_section parse(struct open_request *request, struct ini_file *file,
                                struct report *report)
{
	struct ini_section section = { 0 };

	ini_file_parse(file, SOURCE, request->text, strlen(request->text), report);
	for (size_t i = 0; i < file->count; i++) {
		if (file->sections[i].kind)
			report_mistake(report, file->sections[i].origin,
			               "these are the lines of one set, without a header; remove "
			               "this line");
		else
			section = file->sections[i];
	}
	for (size_t i = 0; i < section.count; i++)
		check_entry(request, &section.entries[i], report);
	section.name = request->name;
	section.origin = (struct origin){ SOURCE, 0 };
	return section;
}

/* A row of listed threads is those of one process. Without its base's accounts, /proc must tell. */
static bool keep_threads_of_row(struct set_config *config)
{
	size_t n_kept = 0;

	for (size_t i = 0; i < config->n_pids; i++) {
		struct proc_stat stat;
		pid_t pid;

		if (proc_read_listed_thread(config->pids[i], &pid, &stat, NULL) == 0 &&
		    pid == config->only_pid)
			config->pids[n_kept++] = config->pids[i];
	}
	config->n_pids = n_kept;
	return n_kept > 0;
}

/* Why the base that came nearest would not do. */
struct miss {
	struct error why;
	/* One more than the events that it has; the most for one that has them all. */
	size_t nearness;
};

/*
 * Returns 0 if it has added a choice, and -ENOENT with the miss updated if another base might do.
 * After any other error there is a refusal, or a mistake in the report.
 */
static int try_base(struct open_request *request, const struct ini_section *section,
                    struct event_catalog *catalog, struct base_set base, struct report *report,
                    struct miss *miss)
{
	struct error *why = &miss->why;
	AUTO_CLEAR(set_basis)
	basis = { base.config, request->like, request->has_row ? &request->row : NULL };
	const struct row_target *row = &request->row;
	AUTO(set_config)
	config = set_reader_read_on(section, catalog, base.config ? &basis : NULL, report);

	if (basis.lack.message[0] && !report->no_memory) {
		problem_list_clear(report->problems);
		report->n_mistakes = 0;
		if (request->like)
			error_format(why, "the set %s does not have %s, and only root may add one",
			             base.config->name, basis.lack.message);
		else if (basis.n_found + 1 > miss->nearness)
			error_format(why,
			             "no configured set has %s%s, and only root may ask for more",
			             basis.lack.message,
			             basis.n_found > 0 ? " together with the others" : "");
		miss->nearness = MAX(miss->nearness, basis.n_found + 1);
		return -ENOENT;
	}
	miss->nearness = SIZE_MAX;
	if (!config)
		return -EINVAL;
	config->transient = true;
	config->restricted = request->restricted;
	config->export = false;
	if (base.config && !cover_confine(config, base, basis.took_target,
	                                  row->cgroup || row->pid || row->tid, why))
		return -ENOENT;
	if (base.config && config->only_pid && config->scope == SCOPE_TID && !config->confinement &&
	    !keep_threads_of_row(config))
		return refuse(&request->refusal, REFUSAL_NO_SUCH_ROW, "%s", base.config->name);
	report->no_memory |= cover_withhold(config, base) < 0;
	if (report->no_memory ||
	    open_quota_check_config(config, basis.took_target, &request->refusal) < 0)
		return -EPERM;
	if (config->confinement)
		config->engine = ENGINE_BPF;
	else
		drop_choices(request);
	if (request->n_choices < OPEN_CHOICE_LIMIT) {
		request->choices[request->n_choices++] =
		        (struct open_choice){ config, base.config,
			                      config->confinement && !basis.took_target };
		config = NULL;
	}
	return 0;
}

static void choose_base(struct open_request *request, const struct ini_section *section,
                        struct report *report)
{
	struct miss miss = { 0 };

	for (size_t i = 0; i < request->n_bases; i++) {
		int r = try_base(request, section, NULL, request->bases[i], report, &miss);

		if (r != -ENOENT && (r < 0 || !request->choices[0].unproved))
			return;
	}
	if (request->n_choices == 0)
		refuse(&request->refusal, REFUSAL_NOT_COVERED, "%s",
		       miss.why.message[0]
		               ? miss.why.message
		               : "no configured set is counting, and only root may ask for more");
}

static void read_freely(struct open_request *request, const struct ini_section *section,
                        struct report *report)
{
	AUTO(event_catalog) catalog = NULL;

	if (event_catalog_new(NULL, &catalog) < 0) {
		report->no_memory = true;
		return;
	}
	event_catalog_lend_tracefs(catalog, request->tracefs_fd);
	try_base(request, section, catalog,
	         request->like ? request->bases[0] : (struct base_set){ 0 }, report,
	         &(struct miss){ 0 });
}

void open_request_read(struct open_request *request)
{
	struct refusal *refusal = &request->refusal;
	struct report report = { &refusal->problems };
	AUTO_CLEAR(ini_file) file = { 0 };
	struct ini_section section = parse(request, &file, &report);

	if (report_result(&report) == 0 && !refusal->kind)
		(request->restricted ? choose_base : read_freely)(request, &section, &report);
	if (request->n_choices > 0 && !refusal->kind)
		privileges_check_opened(request->choices[0].config, &report);
	problem_list_sort(&refusal->problems);
	if (report.no_memory)
		refuse(refusal, REFUSAL_FAILED, "out of memory");
	else if (report.n_mistakes > 0)
		refusal->kind = REFUSAL_INVALID_CONFIG;
	if (refusal->kind)
		drop_choices(request);
}

void open_request_finish(struct open_request *request)
{
	for (size_t i = 0; i < request->n_choices; i++)
		if (request->choices[i].base)
			request->choices[i].config->base = set_config_ref(request->choices[i].base);
	drop_bases(request);
}
