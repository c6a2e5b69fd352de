#include <inttypes.h>
#include <sys/stat.h>

#include "event/event.h"
#include "output/csv.h"
#include "output/table.h"
#include "verbs.h"

enum {
	OPTION_SYSFS = 1,
	OPTION_FILTER,
};

static const struct syntax syntax = {
	.usage = "[--sysfs DIR] EVENTS...",
	.help = "Show how events are encoded for the kernel, one line for each kernel event.\n"
	        "Nothing is opened. The exit status is 1 for an event that is unknown on this\n"
	        "machine, and 2 for bad syntax.\n"
	        "\n"
	        "  --sysfs DIR      read DIR in place of /sys, such as a copy from another "
	        "machine\n"
	        "  --filter FILTER  check a tracepoint filter against each of the events\n",
	.longs = (const struct option[]){ { "sysfs", required_argument, NULL, OPTION_SYSFS },
	                                  { "filter", required_argument, NULL, OPTION_FILTER },
	                                  { 0 } },
	.min_arguments = 1,
	.max_arguments = -1,
};

/* In JSON and CSV. A reader of either gets the same fields under the same names. */
static const char *const field_names[] = {
	"name",          "type",      "config",      "config1",     "config2",      "excludeUser",
	"excludeKernel", "excludeHv", "excludeIdle", "excludeHost", "excludeGuest", "pinned",
	"exclusive",     "bpType",    "kind",        "pmu",         "cpus",         "group",
	"unit",          "scale",     "filter",      "ignored",     "reason",
};

static json_t *hex(uint64_t value)
{
	return json_sprintf("0x%" PRIx64, value);
}

static json_t *describe_cpus(const struct cpu_map *cpus)
{
	AUTO_CLEAR(buffer) text = { 0 };

	if (!cpus)
		return NULL;
	cpu_map_format(cpus, &text);
	return json_string(buffer_string(&text));
}

static json_t *describe(const struct event_spec *event, const struct event_part *part)
{
	const struct perf_event_attr *attr = &part->attr;

	return json_pack(
	        "{so sI so so so sb sb sb sb sb sb sb sb so* ss so so* so* so* sf so* so* so*}",
	        "name", output_json_text(event->name), "type", (json_int_t)attr->type, "config",
	        hex(attr->config), "config1", hex(attr->config1), "config2", hex(attr->config2),
	        "excludeUser", attr->exclude_user, "excludeKernel", attr->exclude_kernel,
	        "excludeHv", attr->exclude_hv, "excludeIdle", attr->exclude_idle, "excludeHost",
	        attr->exclude_host, "excludeGuest", attr->exclude_guest, "pinned", attr->pinned,
	        "exclusive", attr->exclusive, "bpType",
	        attr->bp_type ? json_integer(attr->bp_type) : NULL, "kind",
	        event_kind_name(event->kind), "pmu", output_json_text(part->pmu), "cpus",
	        describe_cpus(part->cpus), "group",
	        event->group ? json_integer(event->group) : NULL, "unit",
	        output_json_text(event->unit), "scale", event->scale, "filter",
	        output_json_text(event->filter), "ignored", output_json_text(event->ignored),
	        "reason", output_json_text(event->unavailable));
}

static int print_record(json_t *record)
{
	struct csv csv = { .out = stdout };

	if (!record)
		return -ENOMEM;
	for (size_t i = 0; i < ARRAY_SIZE(field_names); i++) {
		const json_t *value = json_object_get(record, field_names[i]);

		if (json_is_number(value))
			csv_number(&csv, "%.15g", json_number_value(value));
		else if (json_is_boolean(value))
			csv_text(&csv, json_is_true(value) ? "true" : "false");
		else
			csv_text(&csv, json_string_value(value));
	}
	json_decref(record);
	return csv_end(&csv);
}

static int print_records(enum format format, const struct event_list *list)
{
	struct csv csv = { .out = stdout };
	int r = 0;

	for (size_t i = 0; format == FORMAT_CSV && i < ARRAY_SIZE(field_names); i++)
		csv_text(&csv, field_names[i]);
	if (format == FORMAT_CSV)
		r = csv_end(&csv);
	for (size_t i = 0; i < list->count; i++)
		for (size_t j = 0; r >= 0 && j < list->events[i].n_parts; j++) {
			json_t *record = describe(&list->events[i], &list->events[i].parts[j]);

			r = format == FORMAT_CSV ? print_record(record)
			                         : output_json(stdout, record);
		}
	return r;
}

PRINTF(3, 4) static void add_note(struct buffer *notes, bool applies, const char *format, ...)
{
	struct error text;
	va_list arguments;

	if (!applies)
		return;
	va_start(arguments, format);
	vsnprintf(text.message, sizeof(text.message), format, arguments);
	va_end(arguments);
	buffer_printf(notes, "%s%s", notes->size ? "; " : "", text.message);
}

static void add_part_notes(struct buffer *notes, const struct event_part *part)
{
	const struct perf_event_attr *attr = &part->attr;
	static const char *const accesses[] = { "", "reads", "writes", "reads and writes", "runs" };

	if (attr->bp_type > 0 && attr->bp_type < ARRAY_SIZE(accesses)) {
		add_note(notes, true, "%s of %llu bytes at %#llx", accesses[attr->bp_type],
		         attr->bp_len, attr->bp_addr);
	} else {
		add_note(notes, attr->config1, "config1 %#llx", attr->config1);
		add_note(notes, attr->config2, "config2 %#llx", attr->config2);
	}
	add_note(notes, attr->exclude_idle, "not when idle");
	add_note(notes, attr->exclude_host, "guests only");
	add_note(notes, attr->exclude_guest, "host only");
	add_note(notes, attr->pinned, "pinned");
	add_note(notes, attr->exclusive, "exclusive");
	add_note(notes, part->cpus, "on CPU ");
	if (part->cpus)
		cpu_map_format(part->cpus, notes);
}

static const char *levels(const struct perf_event_attr *attr)
{
	if (attr->exclude_user == attr->exclude_kernel)
		return !attr->exclude_user ? "all" : attr->exclude_hv ? "none" : "hypervisor";
	return attr->exclude_user ? "kernel" : "user";
}

static int add_row(struct table *table, const struct event_spec *event,
                   const struct event_part *part)
{
	AUTO_CLEAR(buffer) notes = { 0 };

	table_cell(table, "%s", event->name);
	if (part) {
		table_cell(table, "%s", part->pmu);
		table_cell(table, "%u", part->attr.type);
		table_cell(table, "0x%llx", part->attr.config);
		table_cell(table, "%s", levels(&part->attr));
		add_part_notes(&notes, part);
	}
	for (int i = 0; !part && i < 4; i++)
		table_cell(table, "-");
	add_note(&notes, event->kind == EVENT_WALL_TIME, "no kernel event");
	add_note(&notes, event->group, "%sgroup %u", event->weak ? "weak " : "", event->group);
	add_note(&notes, event->unit || event->scale != 1, "x %g %s", event->scale,
	         event->unit ?: "");
	add_note(&notes, event->filter, "if %s", event->filter);
	add_note(&notes, event->ignored, "no effect: %s", event->ignored);
	add_note(&notes, event->unavailable, "not counted");
	if (!buffer_string(&notes))
		return -ENOMEM;
	table_cell(table, "%s", notes.data);
	return 0;
}

static int print_table(const struct event_list *list)
{
	static const char *const titles[] = { "EVENT", "PMU", "TYPE", "CONFIG", "LEVELS", "NOTES" };
	AUTO_CLEAR(table) table = { 0 };
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(titles); i++)
		table_column(&table, titles[i], i == 2 || i == 3 ? ALIGN_RIGHT : ALIGN_LEFT);
	for (size_t i = 0; r >= 0 && i < list->count; i++) {
		const struct event_spec *event = &list->events[i];

		if (event->n_parts == 0)
			r = add_row(&table, event, NULL);
		for (size_t j = 0; r >= 0 && j < event->n_parts; j++)
			r = add_row(&table, event, &event->parts[j]);
	}
	return r < 0 ? r : table_print(&table, stdout);
}

/* An event with no encoding to show is a failure. */
static int report_reasons(const struct event_list *list)
{
	int status = EXIT_SUCCESS;

	output_flush();
	for (size_t i = 0; i < list->count; i++) {
		const struct event_spec *event = &list->events[i];

		if (event->unavailable)
			status = complain(event->n_parts ? status : EXIT_FAILURE,
			                  "%s: not counted: %s", event->name, event->unavailable);
	}
	return status;
}

int verb_explain(struct options *options, int argc, char **argv)
{
	const char *sysfs = NULL, *filter = NULL;
	AUTO(event_catalog) catalog = NULL;
	AUTO_CLEAR(event_list) list = { 0 };
	struct error error;
	struct stat status;
	int option, r = 0;

	while ((option = options_next(options, &syntax, argc, argv)) >= 0)
		*(option == OPTION_SYSFS ? &sysfs : &filter) = optarg;
	if (sysfs && (stat(sysfs, &status) < 0 || !S_ISDIR(status.st_mode)))
		return complain(EXIT_USAGE, "--sysfs: %s is not a directory", sysfs);
	if (event_catalog_new(sysfs, &catalog) < 0)
		return complain_no_memory();
	for (int i = optind; r >= 0 && i < argc; i++)
		r = event_list_parse(&list, catalog, argv[i], &error);
	for (size_t i = 0; r >= 0 && filter && i < list.count; i++)
		r = event_spec_set_filter(&list.events[i], catalog, filter, &error);
	if (r < 0)
		return complain(r == -EINVAL ? EXIT_USAGE : EXIT_FAILURE, "%s", error.message);
	if (list.count == 0)
		return complain(EXIT_USAGE, "the list has no events; counterctl events shows some");

	r = options->format == FORMAT_TABLE ? print_table(&list)
	                                    : print_records(options->format, &list);
	return r < 0 ? complain_no_memory() : report_reasons(&list);
}
