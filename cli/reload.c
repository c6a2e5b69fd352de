#include <inttypes.h>

#include "output/record.h"
#include "output/table.h"
#include "remote/catalog.h"
#include "verbs.h"

#define FIELDS "set,change"

static const struct syntax syntax = {
	.usage = "",
	.help = "Have the daemon read its config again, and show which sets that changed. A wrong\n"
	        "config changes nothing. Needs root or the daemon's own user.\n",
};

static int tell_problems(const json_t *problems)
{
	for (size_t i = 0; i < json_array_size(problems); i++) {
		const json_t *problem = json_array_get(problems, i);
		const char *file = remote_text(problem, "file");
		uint64_t line = remote_number(problem, "line");

		if (line > 0)
			complain(0, "%s:%" PRIu64 ": %s", file, line,
			         remote_text(problem, "message"));
		else
			complain(0, "%s%s%s", file, *file ? ": " : "",
			         remote_text(problem, "message"));
	}
	return complain(EXIT_FAILURE, "nothing was changed; the old config goes on running");
}

static int print_changes(enum format format, json_t *changes)
{
	static const char *const kinds[] = { "added", "changed", "removed" };
	AUTO_CLEAR(table) table = { 0 };
	size_t count = 0;
	int r = 0;

	if (format == FORMAT_JSON)
		return output_json(json_incref(changes));
	record_begin(format, FIELDS);
	table_column(&table, "SET", ALIGN_LEFT);
	table_column(&table, "CHANGE", ALIGN_LEFT);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		const json_t *names = json_object_get(changes, kinds[i]);
		const char *name;

		for (size_t j = 0; r == 0 && (name = json_string_value(json_array_get(names, j)));
		     j++) {
			count++;
			table_cell(&table, "%s", name);
			table_cell(&table, "%s", kinds[i]);
			if (format == FORMAT_CSV)
				r = record_print(
				        format, FIELDS,
				        json_pack("{ss ss}", "set", name, "change", kinds[i]));
		}
	}
	if (format == FORMAT_CSV)
		return r;
	if (count > 0)
		return table_print(&table, stdout);
	puts("no set has changed");
	return 0;
}

/* A set that cannot open does not stop a reload, but whoever reloaded wants to know. */
static void tell_failed_sets(const char *socket)
{
	AUTO_CLEAR(catalog) catalog = { 0 };

	if (catalog_load(&catalog, socket, NULL) < 0)
		return;
	for (size_t i = 0; i < catalog.n_sets; i++)
		if (catalog_set_has_failed(&catalog.sets[i]))
			complain(0, "the set \"%s\" has failed: %s", catalog.sets[i].name,
			         catalog.sets[i].reason);
}

int verb_reload(struct options *options, int argc, char **argv)
{
	AUTO(counterd_reply) reply = NULL;
	json_auto_t *parameters = NULL;
	struct error error;

	options_next(options, &syntax, argc, argv);
	if (remote_ask(options->socket, "io.counterd.Reload", NULL, &reply, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);
	parameters = remote_parameters(reply);
	if (remote_is_error(reply, "io.counterd.InvalidConfig"))
		return tell_problems(json_object_get(parameters, "problems"));
	if (remote_check_reply(reply, options->socket, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);
	if (!parameters || print_changes(options->format, parameters) < 0)
		return complain_no_memory();
	tell_failed_sets(options->socket);
	return EXIT_SUCCESS;
}
