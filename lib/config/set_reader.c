#include "config/set_reader.h"

#include "base/hash.h"
#include "base/suggest.h"
#include "config/event_reader.h"
#include "config/formula_reader.h"
#include "config/ini_list.h"
#include "config/scalar.h"
#include "config/variant.h"

#define PRESET_LIMIT 64
#define ROW_LIMIT 1000000
#define KEY_LIMIT 65536
#define HISTORY_MAX_USEC (366 * USEC_PER_DAY)
#define KEEP_MAX_USEC (3660 * USEC_PER_DAY)
#define HISTORY_MIN_BYTES (UINT64_C(4) << 10)
#define HISTORY_MAX_BYTES (UINT64_C(16) << 30)

struct set_reader {
	struct set_builder builder;
	struct set_config *config;
	struct event_catalog *catalog;
	/* NULL for a set that stands alone. */
	struct set_basis *basis;
	struct report *report;

	struct preset *presets;
	/* The one being read, or NULL for the set's own keys. */
	struct preset *preset;

	/* The items of every `cpus` line, with commas; empty for "all". */
	struct buffer cpus;
	size_t n_cpu_items;

	struct formula_reader formulas;
	struct lost_names lost;
};

static struct origin own_origin(const struct set_config *config, const struct ini_entry *entry)
{
	return (struct origin){ config->file, entry->origin.line };
}

static int parse_by(struct set_config *config, const struct ini_entry *entry, struct error *error)
{
	const char *words[BY_THREAD + 1];
	int r;

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = by_name((enum by)i);
	r = scalar_parse_choice("by", entry->value, words, ARRAY_SIZE(words), error);
	if (r < 0)
		return r;
	config->by = (enum by)r;
	config->by_origin = own_origin(config, entry);
	return 0;
}

static int parse_engine(struct set_config *config, const struct ini_entry *entry,
                        struct error *error)
{
	static const char *const words[] = {
		[ENGINE_AUTO] = "auto",
		[ENGINE_PERF] = "perf",
		[ENGINE_BPF] = "bpf",
		[ENGINE_PREFER_BPF] = "prefer-bpf",
	};
	int r = scalar_parse_choice("engine", entry->value, words, ARRAY_SIZE(words), error);

	if (r < 0)
		return r;
	config->engine = (enum engine_choice)r;
	config->engine_origin = own_origin(config, entry);
	return 0;
}

static int parse_interval(struct set_config *config, const struct ini_entry *entry,
                          struct error *error)
{
	return scalar_parse_duration("interval", entry->value, INTERVAL_MIN_USEC, INTERVAL_MAX_USEC,
	                             &config->interval_usec, error);
}

static int parse_slots(struct set_config *config, const struct ini_entry *entry,
                       struct error *error)
{
	uint64_t slots = 0;
	int r = scalar_parse_count("slots", entry->value, 1, EVENT_LIST_LIMIT, &slots, error);

	config->slots = (unsigned)slots;
	return r;
}

static int parse_rotate(struct set_config *config, const struct ini_entry *entry,
                        struct error *error)
{
	return scalar_parse_duration("rotate", entry->value, INTERVAL_MIN_USEC, INTERVAL_MAX_USEC,
	                             &config->rotate_usec, error);
}

static int parse_history(struct set_config *config, const struct ini_entry *entry,
                         struct error *error)
{
	bool wanted;

	if (scalar_parse_bool("history", entry->value, &wanted, NULL) == 0 && !wanted)
		return 0;
	return scalar_parse_duration("history", entry->value, 0, HISTORY_MAX_USEC,
	                             &config->history_usec, error);
}

static int parse_history_max(struct set_config *config, const struct ini_entry *entry,
                             struct error *error)
{
	return scalar_parse_size("history-max", entry->value, HISTORY_MIN_BYTES, HISTORY_MAX_BYTES,
	                         &config->history_max_bytes, error);
}

static int parse_keep(struct set_config *config, const struct ini_entry *entry, struct error *error)
{
	bool wanted;

	if (scalar_parse_bool("keep", entry->value, &wanted, NULL) == 0 && !wanted)
		return 0;
	return scalar_parse_duration("keep", entry->value, 0, KEEP_MAX_USEC, &config->keep_usec,
	                             error);
}

static int parse_max_rows(struct set_config *config, const struct ini_entry *entry,
                          struct error *error)
{
	uint64_t rows = config->max_rows;
	int r = scalar_parse_count("max-rows", entry->value, 1, ROW_LIMIT, &rows, error);

	config->max_rows = rows;
	return r;
}

static int parse_max_keys(struct set_config *config, const struct ini_entry *entry,
                          struct error *error)
{
	uint64_t count = config->max_keys;
	int r = scalar_parse_count("max-keys", entry->value, 1, KEY_LIMIT, &count, error);

	config->max_keys = count;
	return r;
}

static int parse_export(struct set_config *config, const struct ini_entry *entry,
                        struct error *error)
{
	return scalar_parse_bool("export", entry->value, &config->export, error);
}

static int parse_enabled(struct set_config *config, const struct ini_entry *entry,
                         struct error *error)
{
	return scalar_parse_bool("enabled", entry->value, &config->enabled, error);
}

static int parse_remainder(struct set_config *config, const struct ini_entry *entry,
                           struct error *error)
{
	bool wanted;

	config->remainder_origin = own_origin(config, entry);
	if (strcasecmp(entry->value, "auto") == 0)
		return 0;
	if (scalar_parse_bool("remainder", entry->value, &wanted, NULL) < 0)
		return error_set(error, -EINVAL,
		                 "remainder cannot be \"%.64s\"; use yes, no or auto",
		                 entry->value);
	config->remainder = wanted ? REMAINDER_YES : REMAINDER_NO;
	return 0;
}

static int add_cpu_item(struct set_reader *reader, const char *text, struct error *error)
{
	bool all = strcasecmp(text, "all") == 0;
	AUTO(cpu_map) checked = NULL;
	int r;

	if (reader->n_cpu_items == CPU_LIMIT)
		return error_set(error, -E2BIG,
		                 "cpus has more than %d items; use ranges, as in 0-3", CPU_LIMIT);
	if (!text[strspn(text, ", \t")])
		return error_set(error, -EINVAL, "an item of cpus is empty; write it like 0-3,8");
	if (reader->n_cpu_items > 0 && all != (reader->cpus.size == 0))
		return error_set(error, -EINVAL,
		                 "cpus is both \"all\" and a list; keep one of them");
	r = all ? 0 : cpu_map_parse(text, &checked, error);
	if (r < 0)
		return r;
	if (!all)
		buffer_printf(&reader->cpus, "%s,", text);
	reader->n_cpu_items++;
	return reader->cpus.failed ? -ENOMEM : 0;
}

static void add_cpus(struct set_reader *reader, const struct ini_entry *entry)
{
	AUTO_CLEAR(ini_list) list = { entry, INI_LIST_NAMES, reader->report };
	struct error error;

	if (reader->n_cpu_items == 0)
		reader->config->cpus_origin = own_origin(reader->config, entry);
	for (int r = 0; r != -E2BIG && ini_list_next(&list);) {
		r = add_cpu_item(reader, list.text, &error);
		report_check(reader->report, list.origin, r, &error);
	}
}

static int check_spaces(const struct ini_entry *entry, const struct ini_list *list,
                        struct error *error)
{
	if (list->quoted || entry->quoted || !strpbrk(list->text, " \t"))
		return 0;
	return error_set(
	        error, -EINVAL,
	        "\"%.200s\" has a space; put a comma between two cgroups, or quotes around "
	        "one",
	        list->text);
}

static void add_splits(struct set_reader *reader, const struct ini_entry *entry)
{
	AUTO_CLEAR(ini_list) list = { entry, INI_LIST_NAMES, reader->report };
	struct error error;

	for (int r = 0; r != -E2BIG && ini_list_next(&list);) {
		r = check_spaces(entry, &list, &error)
		            ?: set_builder_add_split(&reader->builder, list.text, list.origin,
		                                     &error);
		report_check(reader->report, list.origin, r, &error);
	}
}

static void add_targets(struct set_reader *reader, const struct ini_entry *entry)
{
	AUTO_CLEAR(ini_list) list = { entry, INI_LIST_WORDS, reader->report };
	enum scope scope = SCOPE_PID;
	struct error error;

	while (strcasecmp(entry->key, scope_name(scope)) != 0)
		scope++;
	/* Command names and paths may hold spaces. */
	if (scope == SCOPE_PROCESS || scope == SCOPE_CGROUP)
		list.kind = INI_LIST_NAMES;

	while (ini_list_next(&list)) {
		int r = scope == SCOPE_CGROUP ? check_spaces(entry, &list, &error) : 0;

		if (r == 0)
			r = set_builder_add_target(&reader->builder, scope, list.text, list.origin,
			                           &error);
		if (!report_check(reader->report, list.origin, r, &error) &&
		    (r == -E2BIG || (reader->config->scope && reader->config->scope != scope)))
			return;
	}
}

static int add_preset(struct set_reader *reader, const char *name, struct origin origin,
                      struct error *error)
{
	struct preset *preset;
	size_t count = 0;
	int r;

	if (!reader->catalog)
		return set_basis_add_preset(reader->basis, &reader->builder, name, error);
	if (reader->preset) {
		buffer_add(&reader->preset->uses, name, strlen(name) + 1);
		reader->report->no_memory |= reader->preset->uses.failed;
	}
	LL_FOREACH (reader->presets, preset) {
		if (strcmp(preset->name, name) == 0)
			return 0;
		count++;
	}
	if (count == PRESET_LIMIT)
		return error_set(error, -E2BIG, "a set uses at most %d presets; split it in two",
		                 PRESET_LIMIT);
	r = preset_load(name, reader->report, &preset, error);
	if (r < 0)
		return r;
	preset->used_at = reader->preset ? reader->preset->used_at : origin;
	LL_APPEND(reader->presets, preset);
	return 0;
}

static void add_presets(struct set_reader *reader, const struct ini_entry *entry)
{
	AUTO_CLEAR(ini_list) list = { entry, INI_LIST_WORDS, reader->report };
	struct error error;

	while (ini_list_next(&list))
		if (!report_check(reader->report, list.origin,
		                  add_preset(reader, list.text, list.origin, &error), &error))
			reader->lost.anything = true;
}

static struct event_reader event_reader_for(struct set_reader *reader)
{
	return (struct event_reader){
		.catalog = reader->catalog,
		.basis = reader->basis,
		.preset = reader->preset,
		.builder = &reader->builder,
		.report = reader->report,
		.lost = &reader->lost,
	};
}

static void add_events(struct set_reader *reader, const struct ini_entry *entry)
{
	const struct event_reader events = event_reader_for(reader);

	event_reader_add_list(&events, entry);
}

static void add_named_event(struct set_reader *reader, const struct ini_entry *entry)
{
	const struct event_reader events = event_reader_for(reader);

	event_reader_add_named(&events, entry);
}

static void add_unsupported(struct set_reader *reader, const struct ini_entry *entry)
{
	const struct event_reader events = event_reader_for(reader);

	event_reader_add_unsupported(&events, entry);
}

static void add_metric(struct set_reader *reader, const struct ini_entry *entry)
{
	formula_reader_add_metric(&reader->formulas, entry, reader->preset);
}

static void add_alert(struct set_reader *reader, const struct ini_entry *entry)
{
	formula_reader_add_alert(&reader->formulas, entry, reader->preset);
}

/* A key has `parse` if it may be given once, and `add` if it may repeat. */
static const struct key {
	/* With a dot at its end, a NAME follows. */
	const char *name;
	int (*parse)(struct set_config *config, const struct ini_entry *entry, struct error *error);
	void (*add)(struct set_reader *reader, const struct ini_entry *entry);
	bool in_presets;
} keys[] = {
	{ "events", .add = add_events, .in_presets = true },
	{ "event.", .add = add_named_event, .in_presets = true },
	{ "unsupported.", .add = add_unsupported, .in_presets = true },
	{ "metric.", .add = add_metric, .in_presets = true },
	{ "alert.", .add = add_alert, .in_presets = true },
	{ "use", .add = add_presets, .in_presets = true },
	{ "cpus", .add = add_cpus },
	{ "pid", .add = add_targets },
	{ "tid", .add = add_targets },
	{ "process", .add = add_targets },
	{ "cgroup", .add = add_targets },
	{ "unit", .add = add_targets },
	{ "container", .add = add_targets },
	{ "pod", .add = add_targets },
	{ "split", .add = add_splits },
	{ "by", parse_by },
	{ "remainder", parse_remainder },
	{ "interval", parse_interval },
	{ "slots", parse_slots },
	{ "rotate", parse_rotate },
	{ "history", parse_history },
	{ "history-max", parse_history_max },
	{ "keep", parse_keep },
	{ "max-rows", parse_max_rows },
	{ "max-keys", parse_max_keys },
	{ "export", parse_export },
	{ "engine", parse_engine },
	{ "enabled", parse_enabled },
};

static bool takes_name(const struct key *key)
{
	return strchr(key->name, '.');
}

static const struct key *find_key(const char *text)
{
	for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++)
		if (strncasecmp(text, key->name, strlen(key->name) + !takes_name(key)) == 0)
			return key;
	return NULL;
}

bool set_reader_has_key(const char *key)
{
	return find_key(key);
}

static void refuse_key(struct set_reader *reader, const struct ini_entry *entry)
{
	const char *name = entry->key + strcspn(entry->key, ".:_- \t");
	struct suggestion suggestion = { .word = entry->key };
	const char *hint = "; counterd.conf(5) lists the keys";

	for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
		char candidate[NAME_LIMIT];

		snprintf(candidate, sizeof(candidate), "%s%s", key->name,
		         takes_name(key) ? name + strspn(name, ".:_- \t") : "");
		if (!takes_name(key) || *name)
			suggestion_offer(&suggestion, candidate);
	}
	if (strcasecmp(entry->key, "prometheus") == 0 ||
	    strcasecmp(entry->key, "keep-capabilities") == 0 ||
	    strcasecmp(entry->key, "store") == 0 || strcasecmp(entry->key, "store-max") == 0)
		hint = " in a set; move it to [daemon]";
	else if (strcasecmp(entry->key, "metric") == 0 || strcasecmp(entry->key, "alert") == 0)
		hint = "; give it a name, as in metric.NAME or alert.NAME";
	else if (suggestion.hint[0])
		hint = suggestion.hint;
	report_mistake(reader->report, entry->origin, "unknown key \"%.128s\"%s", entry->key, hint);
}

/* Returns whether it was a key that could be read at all. */
static bool read_entry(struct set_reader *reader, const struct ini_entry *entry, unsigned *lines)
{
	const struct key *key = find_key(entry->key);
	struct report *report = reader->report;
	struct error error;

	if (!key) {
		refuse_key(reader, entry);
		return false;
	}
	if (reader->preset && !key->in_presets) {
		report_mistake(
		        report, entry->origin,
		        "a preset holds only events, metrics, alerts and \"use\"; move \"%s\" "
		        "to the set",
		        key->name);
	} else if (!entry->value[strspn(entry->value, ", \t")]) {
		report_mistake(report, entry->origin,
		               "%.128s has no value; give it one, or remove the line", entry->key);
		return false;
	} else if (key->add) {
		key->add(reader, entry);
	} else if (lines[key - keys]) {
		report_mistake(report, entry->origin,
		               "%s is repeated: line %u has it already; keep one of them",
		               key->name, lines[key - keys]);
	} else {
		lines[key - keys] = entry->origin.line;
		report_check(report, entry->origin, key->parse(reader->config, entry, &error),
		             &error);
	}
	return true;
}

static void read_section(struct set_reader *reader, const struct ini_section *section,
                         unsigned *lines)
{
	reader->lost.anything |= section->incomplete;
	for (size_t i = 0; i < section->count && !report_is_full(reader->report); i++) {
		const struct ini_entry *entry = &section->entries[i];

		if (variant_owns_entry(section, entry) || read_entry(reader, entry, lines))
			continue;
		buffer_printf(&reader->lost.texts, "%s %s", entry->key, entry->value);
		buffer_add_char(&reader->lost.texts, '\0');
	}
}

/* What is for other machines cannot be read here, but a misspelt condition must not go unseen. */
static void check_keys(struct set_reader *reader, const struct ini_section *section)
{
	for (size_t i = 0; i < section->count && !report_is_full(reader->report); i++)
		if (!variant_owns_entry(section, &section->entries[i]) &&
		    !find_key(section->entries[i].key))
			refuse_key(reader, &section->entries[i]);
}

static void read_preset(struct set_reader *reader, const struct ini_file *file)
{
	const struct variant_context context = { reader->catalog, reader->config,
		                                 reader->cpus.size > 0, reader->report };
	AUTO_FREE bool *chosen = calloc(file->count + 1, sizeof(*chosen));
	size_t n_mistakes = reader->report->n_mistakes;
	unsigned lines[ARRAY_SIZE(keys)] = { 0 };

	if (!chosen) {
		reader->report->no_memory = true;
		return;
	}
	variant_choose(file, &context, chosen);
	reader->lost.anything |= reader->report->n_mistakes > n_mistakes;
	for (size_t i = 0; i < file->count; i++) {
		const struct ini_section *section = &file->sections[i];

		reader->preset->of_whole_cores |= chosen[i] && variant_needs_whole_cores(section);
		if (chosen[i] || (i == 0 && strcasecmp(section->kind ?: "set", "set") == 0))
			read_section(reader, section, lines);
		else if (variant_has_kind(section->kind))
			check_keys(reader, section);
		else
			report_mistake(reader->report, section->origin,
			               "a preset is one [set NAME] section, and any [variant NAME] "
			               "and [part NAME] sections; remove this one");
	}
}

static void complete(struct set_reader *reader, const unsigned *lines)
{
	struct set_config *config = reader->config;
	unsigned rotate_line = lines[find_key("rotate") - keys];

	if (config->events.count == 0 && lost_names_are_empty(&reader->lost))
		report_mistake(reader->report, config->origin,
		               "the set \"%s\" has no events; add a line like \"events = "
		               "page-faults\" or \"use = system\"",
		               config->name);
	if (rotate_line && !lines[find_key("slots") - keys])
		report_mistake(
		        reader->report, (struct origin){ config->file, rotate_line },
		        "rotate does nothing without slots; say how many events may count at "
		        "a time, as in \"slots = 4\"");
	/* Each item has been checked. */
	if (reader->cpus.size > 0 && (!buffer_string(&reader->cpus) ||
	                              cpu_map_parse(reader->cpus.data, &config->cpus, NULL) < 0))
		reader->report->no_memory = true;
	/* Each pid would be a new series, kept by Prometheus long after it has gone. */
	if (!lines[find_key("export") - keys])
		config->export = config->by != BY_PROCESS && config->by != BY_THREAD;
}

static void set_reader_clear(struct set_reader *reader)
{
	struct preset *preset, *next;

	LL_FOREACH_SAFE (reader->presets, preset, next)
		preset_free(preset);
	formula_reader_clear(&reader->formulas);
	buffer_clear(&reader->cpus);
	lost_names_clear(&reader->lost);
	set_builder_clear(&reader->builder);
}

static void keep_presets(struct set_reader *reader, struct set_config *config)
{
	struct preset *preset;

	LL_FOREACH (reader->presets, preset)
		ini_file_clear(&preset->file);
	config->presets = TAKE_PTR(reader->presets);
}

struct set_config *set_reader_read(const struct ini_section *section, struct event_catalog *catalog,
                                   struct report *report)
{
	return set_reader_read_on(section, catalog, NULL, report);
}

struct set_config *set_reader_read_on(const struct ini_section *section,
                                      struct event_catalog *catalog, struct set_basis *basis,
                                      struct report *report)
{
	AUTO_CLEAR(set_reader) reader = { .catalog = catalog, .basis = basis, .report = report };
	size_t n_mistakes = report->n_mistakes;
	unsigned lines[ARRAY_SIZE(keys)] = { 0 };
	AUTO(set_config) config = NULL;
	struct error error;
	int r;

	if (set_builder_start(&reader.builder, section->name, section->origin) < 0) {
		report->no_memory = true;
		return NULL;
	}
	reader.config = reader.builder.config;
	reader.formulas = (struct formula_reader){ reader.config, report, &reader.lost };
	if (basis)
		report_check(report, section->origin,
		             set_basis_begin(basis, &reader.builder, &error), &error);
	read_section(&reader, section, lines);
	if (basis)
		report_check(report,
		             reader.config->scope_origin.line ? reader.config->scope_origin
		                                              : section->origin,
		             set_basis_add_target(basis, &reader.builder, &error), &error);
	/* The list grows meanwhile, by the presets that these use. */
	LL_FOREACH (reader.presets, reader.preset)
		read_preset(&reader, &reader.preset->file);
	report->no_memory |= reader.lost.texts.failed;
	if (report_is_full(report) || (basis && basis->lack.message[0]))
		return NULL;
	report->no_memory |= basis && set_basis_add_metrics(basis, &reader.formulas) < 0;
	formula_reader_compile(&reader.formulas);
	complete(&reader, lines);
	report->no_memory |= basis && set_basis_adapt_events(basis, reader.config) < 0;

	r = set_builder_finish(&reader.builder, &config, report->problems);
	report->no_memory |= r == -ENOMEM;
	report->n_mistakes += r < 0;
	if (config) {
		report->no_memory |= basis && set_basis_add_cpus(basis, config) < 0;
		keep_presets(&reader, config);
	}
	return report->n_mistakes == n_mistakes && !report->no_memory ? TAKE_PTR(config) : NULL;
}
