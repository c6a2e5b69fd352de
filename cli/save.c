#include <inttypes.h>
#include <sys/stat.h>

#include "save/destination.h"
#include "save/summary.h"
#include "save/transfer.h"
#include "verbs.h"

enum {
	OPTION_SINCE = 1,
	OPTION_UNTIL,
};

static const struct option longs[] = {
	{ "since", required_argument, NULL, OPTION_SINCE },
	{ "until", required_argument, NULL, OPTION_UNTIL },
	{ 0 },
};

static const struct syntax syntax = {
	.usage = "FILE [SET...] [--since T] [--until T]",
	.help = "Write the history and the alerts of the sets, or of all, to one file. On any\n"
	        "machine, counterctl --file FILE reads it with no daemon and no privilege.\n"
	        "\n"
	        "  --since T  begin at T, such as 03:12, yesterday or 2h; default all\n"
	        "  --until T  end at T; default now\n",
	.longs = longs,
	.min_arguments = 1,
	.max_arguments = -1,
};

struct save {
	struct catalog catalog;
	uint64_t now_usec;
	/* One for each set that is saved. */
	struct save_summary *summaries;
	size_t n_sets;
	struct destination destination;
	struct transfer transfer;
	uint64_t bytes;
};

static void save_clear(struct save *save)
{
	history_file_free(save->transfer.file);
	destination_clear(&save->destination);
	free(save->summaries);
	catalog_clear(&save->catalog);
}

static const struct catalog_set *set_at(const struct save *save, size_t index)
{
	return catalog_find_recorded(&save->catalog, save->summaries[index].set, NULL);
}

/* Without names, all but those that clients have opened. */
static int choose_sets(struct save *save, char **names, struct error *error)
{
	const struct catalog *catalog = &save->catalog;
	size_t n_all = catalog->n_sets + catalog->n_past_sets;

	for (char **name = names; *name; name++)
		if (!catalog_find_recorded(catalog, *name, error))
			return -ENOENT;
	save->summaries = calloc(n_all + 1, sizeof(*save->summaries));
	if (!save->summaries)
		return error_no_memory(error);
	for (const struct catalog_set *set = catalog->sets; set < catalog->sets + n_all; set++) {
		bool chosen = !*names && !catalog_set_is_opened(set);

		for (char **name = names; *name; name++)
			chosen |= strcmp(*name, set->name) == 0;
		if (chosen)
			save->summaries[save->n_sets++].set = set->name;
	}
	return 0;
}

static bool store_is_in_trouble(const struct save *save)
{
	json_auto_t *status = NULL;

	return remote_call(save->transfer.socket, "io.counterd.Status", NULL, &status, NULL) == 0 &&
	       json_object_get(json_object_get(status, "store"), "reason") &&
	       strcmp(remote_text(json_object_get(status, "store"), "state"), "off") != 0;
}

static int write_file(struct save *save, struct error *error)
{
	struct transfer *transfer = &save->transfer;
	int r = history_file_create(save->destination.temporary, &transfer->file, NULL);

	r = transfer_check_write(transfer, r, error);
	for (size_t i = 0; r == 0 && i < save->n_sets; i++)
		r = transfer_set(transfer, set_at(save, i), &save->summaries[i].n_skipped, error);
	if (r == -EREMOTEIO && store_is_in_trouble(save))
		error_format(error, "%s; --since with a recent time saves what is in memory",
		             error->message);
	if (r == 0)
		r = transfer_check_write(transfer, history_file_finish(transfer->file, NULL),
		                         error);
	history_file_free(TAKE_PTR(transfer->file));
	return r;
}

static int read_back(struct save *save, struct error *error)
{
	const char *path = save->destination.temporary;
	AUTO(history_store) store = NULL;
	struct stat status;
	int r = history_store_open_file(path, NULL, NULL, &store, error);

	for (size_t i = 0; r == 0 && i < save->n_sets; i++)
		r = save_summary_read(&save->summaries[i], store, error);
	if (stat(path, &status) == 0)
		save->bytes = (uint64_t)status.st_size;
	return r;
}

/* Says what is missing. Returns whether anything is there. */
static bool report_omissions(const struct save *save, bool named)
{
	bool has_any = false;
	struct error why;

	for (size_t i = 0; i < save->n_sets; i++)
		has_any |= !save_summary_is_empty(&save->summaries[i]);
	for (size_t i = 0; i < save->n_sets; i++) {
		const struct save_summary *summary = &save->summaries[i];
		const struct catalog_set *set = set_at(save, i);

		if (summary->n_skipped > 0)
			complain(0, "%s: %" PRIu64 " ticks left its history before they were saved",
			         set->name, summary->n_skipped);
		if (summary->until_usec > 0 || (has_any && !named && !catalog_set_has_history(set)))
			continue;
		past_explain_empty(set, &save->transfer.range, save->now_usec, &why);
		complain(0, "%s: %s", set->name, why.message);
	}
	return has_any;
}

static int run(struct save *save, char **arguments, struct error *error)
{
	int r = choose_sets(save, arguments + 1, error)
	                ?: destination_open(&save->destination, arguments[0], error)
	                ?: write_file(save, error) ?: read_back(save, error);

	if (r < 0)
		return r;
	if (!report_omissions(save, arguments[1]))
		return error_set(error, -ENODATA,
		                 "there is nothing to save, so %.300s is not written",
		                 arguments[0]);
	return destination_commit(&save->destination, error);
}

int verb_save(struct options *options, int argc, char **argv)
{
	const char *since = NULL, *until = NULL;
	AUTO_CLEAR(save) save = { 0 };
	struct present now;
	struct error error;
	int option;

	while ((option = options_next(options, &syntax, argc, argv)) >= 0)
		*(option == OPTION_SINCE ? &since : &until) = optarg;
	if (!*argv[optind] || strcmp(argv[optind], "-") == 0)
		return complain(EXIT_USAGE,
		                "save needs the name of a file, and cannot write to a pipe");
	save.transfer = (struct transfer){ .socket = options->socket, .name = argv[optind] };
	if (catalog_load(&save.catalog, options->socket, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);
	/* Other verbs take a set first. */
	if (catalog_find_recorded(&save.catalog, argv[optind], NULL))
		return complain(
		        EXIT_USAGE,
		        "\"%s\" is a set, and the file comes first: counterctl save FILE %s",
		        argv[optind], argv[optind]);
	now = past_now(&save.catalog, options->file);
	save.now_usec = now.usec;
	if (past_range_parse(since, until, now, &save.transfer.range, &error) < 0)
		return complain(EXIT_USAGE, "%s", error.message);
	if (run(&save, argv + optind, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);
	if (save_summary_print(options->format, save.summaries, save.n_sets, argv[optind],
	                       save.bytes) < 0)
		return complain_no_memory();
	return EXIT_SUCCESS;
}
