#include "config/config.h"

#include <ctype.h>
#include <limits.h>

#include "base/array.h"
#include "base/directory.h"
#include "base/suggest.h"
#include "config/remainder.h"
#include "config/scalar.h"
#include "config/set_reader.h"

#define DROP_IN_LIMIT 4096
#define STORE_MIN_BYTES (UINT64_C(1) << 20)
#define STORE_MAX_BYTES (UINT64_C(16) << 40)

/* A set's header, kept even if the set is wrong, so that a second one of its name is noticed. */
struct header {
	char *name;
	char *file;
	unsigned line;
};

struct loader {
	struct config *config;
	size_t sets_capacity;
	struct event_catalog *catalog;
	struct report report;
	struct header *headers;
	size_t n_headers;
	size_t headers_capacity;
};

static void loader_clear(struct loader *loader)
{
	for (size_t i = 0; i < loader->n_headers; i++) {
		free(loader->headers[i].name);
		free(loader->headers[i].file);
	}
	free(loader->headers);
	config_free(loader->config);
}

static int add_header(struct loader *loader, const struct ini_section *section, struct error *error)
{
	struct header *header;
	int r;

	if (!*section->name)
		return error_set(error, -EINVAL, "the set has no name; write [set NAME]");
	r = scalar_check_name("set", section->name, error);
	if (r < 0)
		return r;
	for (size_t i = 0; i < loader->n_headers; i++) {
		header = &loader->headers[i];
		if (strcmp(header->name, section->name) == 0)
			return error_set(error, -EEXIST,
			                 "the set \"%s\" is repeated: %s:%u has it already; rename "
			                 "one, or merge them",
			                 header->name, header->file, header->line);
	}
	if (loader->n_headers == CONFIG_SET_LIMIT)
		return error_set(error, -E2BIG,
		                 "there are more than %d sets; one set can follow many targets",
		                 CONFIG_SET_LIMIT);
	if (ARRAY_RESERVE(loader->headers, loader->headers_capacity, loader->n_headers + 1) < 0)
		return -ENOMEM;
	header = &loader->headers[loader->n_headers++];
	*header = (struct header){ strdup(section->name), strdup(section->origin.file),
		                   section->origin.line };
	return header->name && header->file ? 0 : -ENOMEM;
}

static void read_set(struct loader *loader, const struct ini_section *section)
{
	struct config *config = loader->config;
	AUTO(set_config) set = NULL;
	struct error error;

	report_check(&loader->report, section->origin, add_header(loader, section, &error), &error);
	set = set_reader_read(section, loader->catalog, &loader->report);
	if (!set)
		return;
	if (ARRAY_RESERVE(config->sets, loader->sets_capacity, config->n_sets + 1) < 0)
		loader->report.no_memory = true;
	else
		config->sets[config->n_sets++] = TAKE_PTR(set);
}

static int parse_prometheus(struct config *config, const char *value, struct error *error)
{
	bool wanted;

	if (scalar_parse_bool("prometheus", value, &wanted, NULL) == 0 && !wanted &&
	    strcmp(value, "0") != 0)
		return 0;
	return scalar_parse_address(value, &config->prometheus, error);
}

static int parse_keep_capabilities(struct config *config, const char *value, struct error *error)
{
	return scalar_parse_bool("keep-capabilities", value, &config->keep_capabilities, error);
}

static int parse_store(struct config *config, const char *value, struct error *error)
{
	size_t length = strlen(value);
	bool wanted;

	if (scalar_parse_bool("store", value, &wanted, NULL) == 0 && !wanted)
		return 0;
	if (value[0] != '/')
		return error_set(error, -EINVAL,
		                 "store = \"%.128s\" is not an absolute path; name a folder, as in "
		                 "/var/lib/counterd, or write \"off\"",
		                 value);
	if (length > PATH_MAX - NAME_MAX)
		return error_set(error, -ENAMETOOLONG,
		                 "the path of the store is over %d bytes long",
		                 PATH_MAX - NAME_MAX);
	while (length > 1 && value[length - 1] == '/')
		length--;
	config->store = strndup(value, length);
	return config->store ? 0 : -ENOMEM;
}

static int parse_store_max(struct config *config, const char *value, struct error *error)
{
	return scalar_parse_size("store-max", value, STORE_MIN_BYTES, STORE_MAX_BYTES,
	                         &config->store_max_bytes, error);
}

static const struct daemon_key {
	const char *name;
	int (*parse)(struct config *config, const char *value, struct error *error);
	/* Of its struct origin in the config. */
	size_t origin_offset;
} daemon_keys[] = {
	{ "prometheus", parse_prometheus, offsetof(struct config, prometheus_origin) },
	{ "keep-capabilities", parse_keep_capabilities,
	  offsetof(struct config, keep_capabilities_origin) },
	{ "store", parse_store, offsetof(struct config, store_origin) },
	{ "store-max", parse_store_max, offsetof(struct config, store_max_origin) },
};

static struct origin *origin_of(struct config *config, const struct daemon_key *key)
{
	return (struct origin *)(void *)((char *)config + key->origin_offset);
}

static const struct daemon_key *find_daemon_key(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(daemon_keys); i++)
		if (strcasecmp(name, daemon_keys[i].name) == 0)
			return &daemon_keys[i];
	return NULL;
}

static int refuse_daemon_key(const char *name, struct error *error)
{
	struct suggestion suggestion = { .word = name };

	if (set_reader_has_key(name))
		return error_set(error, -EINVAL,
		                 "unknown key \"%.128s\" in [daemon]; move it to a [set NAME]",
		                 name);
	for (size_t i = 0; i < ARRAY_SIZE(daemon_keys); i++)
		suggestion_offer(&suggestion, daemon_keys[i].name);
	if (suggestion.hint[0])
		return error_set(error, -EINVAL, "unknown key \"%.128s\"%s", name, suggestion.hint);
	error_format(error, "unknown key \"%.128s\"; [daemon] takes only", name);
	for (size_t i = 0; i < ARRAY_SIZE(daemon_keys); i++)
		error_format(error, "%s%s \"%s\"", error->message, i > 0 ? "," : "",
		             daemon_keys[i].name);
	return -EINVAL;
}

static int read_daemon_entry(struct config *config, const struct ini_entry *entry,
                             struct error *error)
{
	const struct daemon_key *key = find_daemon_key(entry->key);
	struct origin *origin = key ? origin_of(config, key) : NULL;

	if (!key)
		return refuse_daemon_key(entry->key, error);
	if (origin->file)
		return error_set(error, -EEXIST,
		                 "%s is repeated: %s:%u has it already; keep one of them",
		                 key->name, origin->file, origin->line);
	*origin = (struct origin){ strdup(entry->origin.file), entry->origin.line };
	return origin->file ? key->parse(config, entry->value, error) : -ENOMEM;
}

static void read_daemon(struct loader *loader, const struct ini_section *section)
{
	struct error error;

	if (*section->name)
		report_mistake(&loader->report, section->origin,
		               "[daemon] takes no name; remove \"%.64s\"", section->name);
	for (size_t i = 0; i < section->count; i++)
		report_check(&loader->report, section->entries[i].origin,
		             read_daemon_entry(loader->config, &section->entries[i], &error),
		             &error);
}

static void refuse_section(struct loader *loader, const struct ini_section *section)
{
	struct suggestion suggestion = { .word = section->kind };
	const char *name = section->kind;

	if (!section->kind) {
		report_mistake(&loader->report, section->origin,
		               "\"%.128s\" is in no section; put [%s] above it",
		               section->entries[0].key,
		               find_daemon_key(section->entries[0].key) ? "daemon" : "set NAME");
		return;
	}
	suggestion_offer(&suggestion, *section->name ? "set" : "daemon");
	/* As in [set.web] or [set:web]. */
	if (strncasecmp(name, "set", 3) == 0 && ispunct((unsigned char)name[3]) && name[4])
		name += 4;
	if (suggestion.hint[0])
		report_mistake(&loader->report, section->origin, "unknown section \"%.64s\"%s",
		               section->kind, suggestion.hint);
	else
		report_mistake(
		        &loader->report, section->origin,
		        "unknown section \"%.64s\"; write [set %.64s] for a set, or [daemon]",
		        section->kind, *section->name ? section->name : name);
}

static void read_text(struct loader *loader, const char *name, const char *data, size_t size)
{
	AUTO_CLEAR(ini_file) file = { 0 };

	ini_file_parse(&file, name, data, size, &loader->report);
	for (size_t i = 0; i < file.count && !report_is_full(&loader->report); i++) {
		const struct ini_section *section = &file.sections[i];

		if (section->kind && strcasecmp(section->kind, "set") == 0)
			read_set(loader, section);
		else if (section->kind && strcasecmp(section->kind, "daemon") == 0)
			read_daemon(loader, section);
		else
			refuse_section(loader, section);
	}
}

static void read_file(struct loader *loader, const char *path, bool optional)
{
	AUTO_CLEAR(buffer) text = { 0 };
	struct error error;
	int r = ini_read(path, &text, &error);

	if (r == -ENOENT && optional)
		return;
	if (report_check(&loader->report, (struct origin){ path, 0 }, r, &error))
		read_text(loader, path, text.data, text.size);
}

/* Editors leave hidden files, such as .#web.conf, beside the one that is open. */
static int is_drop_in(const struct dirent *entry)
{
	const char *suffix = strrchr(entry->d_name, '.');

	return entry->d_name[0] != '.' && suffix && strcmp(suffix, ".conf") == 0;
}

/* By bytes: the order must not depend on the locale. */
static int compare_names(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

static void read_directory(struct loader *loader, const char *directory)
{
	char path[PATH_MAX + NAME_MAX + sizeof("/conf.d/")];
	struct dirent **entries = NULL;
	int count;

	snprintf(path, sizeof(path), "%s/conf.d", directory);
	count = scandir(path, &entries, is_drop_in, compare_names);
	if (count < 0 && errno == ENOMEM)
		loader->report.no_memory = true;
	else if (count < 0 && errno != ENOENT)
		report_mistake(&loader->report, (struct origin){ path, 0 },
		               "cannot list the folder: %s", strerror(errno));
	else if (count > DROP_IN_LIMIT)
		report_mistake(&loader->report, (struct origin){ path, 0 },
		               "there are more than %d files; merge some", DROP_IN_LIMIT);

	snprintf(path, sizeof(path), "%s/counterd.conf", directory);
	read_file(loader, path, count > 0);
	for (int i = 0; i < count; i++) {
		snprintf(path, sizeof(path), "%s/conf.d/%s", directory, entries[i]->d_name);
		if (count <= DROP_IN_LIMIT && !report_is_full(&loader->report))
			read_file(loader, path, false);
		free(entries[i]);
	}
	free(entries);
}

static int finish(struct loader *loader, struct config **ret)
{
	struct config *config = loader->config;
	int r = report_result(&loader->report);

	config->store_max_bytes = config->store_max_bytes ?: DEFAULT_STORE_MAX_BYTES;
	problem_list_sort(loader->report.problems);
	for (size_t i = 0; r == 0 && i < config->n_sets; i++)
		r = remainder_resolve(config->sets[i], config->sets, config->n_sets);
	if (r == 0)
		*ret = TAKE_PTR(loader->config);
	return r;
}

int config_load(const char *path, int tracefs_fd, struct config **ret,
                struct problem_list *problems)
{
	AUTO(event_catalog) catalog = NULL;
	AUTO_CLEAR(loader) loader = { .report.problems = problems };
	int r = event_catalog_new(NULL, &catalog);

	if (r < 0)
		return r;
	event_catalog_lend_tracefs(catalog, tracefs_fd);
	loader.catalog = catalog;
	loader.config = calloc(1, sizeof(*loader.config));
	if (!loader.config)
		return -ENOMEM;
	loader.config->tracefs_fd = tracefs_fd;
	if (path)
		read_file(&loader, path, false);
	else
		read_directory(&loader, config_directory());
	return finish(&loader, ret);
}

int config_parse(const char *name, const char *data, size_t size, struct event_catalog *catalog,
                 struct config **ret, struct problem_list *problems)
{
	AUTO_CLEAR(loader) loader = { .catalog = catalog, .report.problems = problems };

	loader.config = calloc(1, sizeof(*loader.config));
	if (!loader.config)
		return -ENOMEM;
	loader.config->tracefs_fd = -1;
	read_text(&loader, name, data, size);
	return finish(&loader, ret);
}

void config_free(struct config *config)
{
	if (!config)
		return;
	for (size_t i = 0; i < config->n_sets; i++)
		set_config_unref(config->sets[i]);
	free(config->sets);
	free(config->prometheus);
	free(config->store);
	for (size_t i = 0; i < ARRAY_SIZE(daemon_keys); i++)
		free((char *)origin_of(config, &daemon_keys[i])->file);
	free(config);
}
