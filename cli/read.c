#include <inttypes.h>

#include "output/table.h"
#include "verbs.h"
#include "view/export.h"
#include "view/rates.h"
#include "view/reading.h"

static const struct syntax syntax = {
	.usage = "SET",
	.help = "Read a set's counters now: the totals, and the rates since its last tick.\n"
	        "Reading changes nothing. The exit status is 1 if the set has failed.\n",
	.min_arguments = 1,
	.max_arguments = 1,
};

static void add_key(struct table *table, const struct catalog_set *set,
                    const struct counterd_row *row)
{
	const char *name = counterd_row_name(row);

	if (strcmp(set->by, "total") != 0)
		table_cell(table, "%s%s%s", reading_key(counterd_row_key(row)), name ? " " : "",
		           name ?: "");
}

static void add_event(struct table *table, const struct catalog_set *set,
                      const struct counterd_sample *sample, const struct counterd_row *row,
                      const char *name)
{
	const struct catalog_event *event = catalog_event(set, name);
	struct reading rate = reading_of_event(sample, row, name, event->scale);
	bool estimated = counterd_row_estimated(row, name), gone = counterd_row_gone(row);
	const char *mark = rate.incomplete ? "incomplete" : estimated ? "estimated" : "";
	const char *note = rate.reason ?: mark;
	struct human share = { 0 };
	uint64_t total;

	add_key(table, set, row);
	table_cell(table, "%s", name);
	if (counterd_row_total(row, name, &total) == 0)
		table_cell(table, "%s",
		           reading_amount(total, estimated, event->unit, event->scale).text);
	else
		table_cell(table, "-");
	if (rate.reason)
		table_cell(table, "-");
	else
		table_cell(table, "%s%s", reading_text(rate).text,
		           reading_rate_suffix(event->unit).text);
	/* A Read scales nothing, and only the daemon knows which events may be. */
	if (!rate.reason && counterd_row_coverage(row, name) < 1)
		share = human_printf(", NOW is unscaled from %.3g%% of the time",
		                     100 * counterd_row_coverage(row, name));
	table_cell(table, "%s%s%s%s", note, share.text, *note && gone ? ", " : "",
	           gone ? "gone" : "");
}

static int print_totals(const struct catalog_set *set, const struct counterd_sample *sample)
{
	AUTO_CLEAR(table) table = { 0 };
	uint64_t omitted = counterd_sample_omitted_rows(sample);
	const struct counterd_row *row;
	const char *name;

	if (strcmp(set->by, "total") != 0)
		table_column(&table, reading_key_title(set->by), ALIGN_LEFT);
	table_column(&table, "EVENT", ALIGN_LEFT);
	table_column(&table, "TOTAL", ALIGN_RIGHT);
	table_column(&table, "NOW", ALIGN_RIGHT);
	table_column(&table, "", ALIGN_LEFT);
	for (size_t i = 0; (row = counterd_sample_row(sample, i)); i++) {
		for (size_t j = 0; (name = counterd_sample_event(sample, j)); j++)
			add_event(&table, set, sample, row, name);
		for (size_t j = 0; (name = catalog_metric(set, j)); j++) {
			add_key(&table, set, row);
			table_cell(&table, "%s", name);
			table_cell(&table, "%s", "");
			table_cell(&table, "%s",
			           reading_text(reading_of_metric(sample, row, name)).text);
			table_cell(&table, "metric");
		}
	}
	if (table_print(&table, stdout) < 0)
		return -ENOMEM;
	if (omitted > 0)
		printf("rows omitted: %" PRIu64 "\n", omitted);
	if (counterd_sample_incomplete(sample))
		puts(READING_ROWS_MISSING);
	else if (omitted == 0 && !counterd_sample_row(sample, 0))
		puts(reading_no_rows(set));
	return 0;
}

int verb_read(struct options *options, int argc, char **argv)
{
	AUTO_CLEAR(catalog) catalog = { 0 };
	AUTO(counterd_reply) reply = NULL;
	const struct catalog_set *set;
	struct error error;
	int r;

	options_next(options, &syntax, argc, argv);
	set = catalog_load_set(&catalog, options->socket, argv[optind], &error);
	if (!set ||
	    remote_ask(options->socket, "io.counterd.Read", set->name, &reply, &error) < 0 ||
	    remote_check_reply(reply, options->socket, &error) < 0 ||
	    remote_check(counterd_reply_sample(reply) ? 0 : -EBADMSG, options->socket, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);

	export_begin(options->format);
	r = options->format == FORMAT_TABLE ? print_totals(set, counterd_reply_sample(reply))
	                                    : export_sample(options->format, reply);
	if (r < 0)
		return complain_no_memory();
	rates_explain(set);
	return catalog_set_has_failed(set) ? EXIT_FAILURE : EXIT_SUCCESS;
}
