/*
 * To follow, it asks again whenever the Alerts stream tells of a change, for the time since it last
 * asked. So each line comes from history, and an outage of the daemon hides none.
 */
#include "alerts/past.h"

#include <inttypes.h>
#include <sys/param.h>

#include "alerts/firing_table.h"
#include "alerts/remarks.h"
#include "base/clock.h"
#include "output/record.h"
#include "remote/firing.h"
#include "verbs.h"

#define FIELDS                                                                                     \
	"set,name,key,rowName,state,sinceUsec,untilUsec,durationUsec,clockStepUsec,value,"         \
	"lastValue,unit,rule,epoch,number"

struct report {
	const struct options *options;
	const struct past_alerts_request *request;
	struct firing_table table;
	size_t n_shown;
	/* The parameters of the last reply. */
	json_t *end;

	/* While following: the state that was shown of each firing, up to the last call and in it.
	 */
	json_t *shown, *showing;
	/* When the last call was made that succeeded, on CLOCK_BOOTTIME. */
	uint64_t asked_usec;
};

static void report_clear(struct report *report)
{
	firing_table_clear(&report->table);
	json_decref(report->end);
	json_decref(report->shown);
	json_decref(report->showing);
}

/* Returns 1 unless it has been shown as it is. */
static int note_firing(struct report *report, const json_t *firing)
{
	json_auto_t *identity = json_sprintf("%s %" PRIu64, remote_text(firing, "epoch"),
	                                     remote_number(firing, "number"));
	const char *key = json_string_value(identity), *state = remote_text(firing, "state");
	bool is_new;

	if (!key)
		return -ENOMEM;
	is_new = strcmp(remote_text(report->shown, key), state) != 0;
	if (json_object_set_new(report->shown, key, json_string(state)) < 0 ||
	    json_object_set_new(report->showing, key, json_string(state)) < 0)
		return -ENOMEM;
	return is_new;
}

static int print(struct report *report, const json_t *firings)
{
	enum format format = report->options->format;
	json_auto_t *news = json_array();

	for (size_t i = 0; i < json_array_size(firings); i++) {
		json_t *firing = json_array_get(firings, i);
		int r = report->request->follow ? note_firing(report, firing) : 1;

		report->n_shown += r > 0;
		if (r > 0)
			r = format == FORMAT_TABLE
			            ? json_array_append(news, firing)
			            : record_print(format, FIELDS, json_incref(firing));
		if (r < 0)
			return -ENOMEM;
	}
	return firing_table_print(&report->table, news);
}

static int fetch(struct report *report, const struct past_range *range, struct error *error)
{
	const char *socket = report->options->socket;
	uint64_t asked_usec = clock_usec(CLOCK_BOOTTIME);
	AUTO(counterd) connection = NULL;
	int r;

	report->shown = report->shown ?: json_object();
	json_decref(TAKE(report->showing, json_object()));
	r = remote_connect(socket, &connection, error)
	            ?: remote_check(firing_call_history(connection, report->request->set,
	                                                range->since_usec, range->until_usec,
	                                                range->as_recorded),
	                            socket, error);
	for (bool more = true; r == 0 && more;) {
		AUTO(counterd_reply) reply = NULL;
		json_auto_t *firings = NULL;

		r = remote_wait(connection, socket, &reply, error)
		            ?: firing_parse_history(reply, socket, &firings, error);
		if (r < 0)
			return r;
		if (print(report, firings) < 0)
			return error_no_memory(error);
		more = counterd_reply_continues(reply);
		if (!more)
			json_decref(TAKE(report->end, remote_parameters(reply)));
	}
	if (r < 0)
		return r;
	json_decref(report->shown);
	report->shown = TAKE_PTR(report->showing);
	report->asked_usec = asked_usec;
	return 0;
}

static void fetch_news(struct report *report)
{
	uint64_t now = clock_usec(CLOCK_REALTIME);
	uint64_t elapsed = clock_usec(CLOCK_BOOTTIME) - report->asked_usec;
	struct error error;

	/* After a failure, the next change asks for this time too. */
	if (fetch(report, &(struct past_range){ now - MIN(now, elapsed) }, &error) < 0)
		complain(0, "%s", error.message);
	else
		alert_remarks_lost(report->end);
}

static int follow(struct report *report)
{
	AUTO_CLEAR(firing) firing = { .stream = { report->options->socket, .answered = true } };
	bool changed = false;

	while (output_flush()) {
		json_auto_t *changes = NULL;
		struct error error;
		int r = firing_next(&firing, &changes, &error);

		if (r < 0)
			return complain(EXIT_FAILURE, "%s", error.message);
		if (r == STREAM_LOST)
			complain(0, "%s", error.message);
		if (r == STREAM_REPLY && firing.stream.back)
			complain(0, "the daemon is back");
		if (r == STREAM_REPLY)
			changed = true;
		else if (TAKE(changed, false) && !firing.stream.lost)
			fetch_news(report);
		else
			stream_wait(&firing.stream);
	}
	return EXIT_SUCCESS;
}

int past_alerts_show(const struct options *options, const struct past_alerts_request *request)
{
	AUTO_CLEAR(report) report = { options, request };
	AUTO_CLEAR(catalog) catalog = { 0 };
	struct alert_remarks remarks = { options, &catalog };
	struct present now;
	struct error error;

	if (catalog_load(&catalog, options->socket, &error) < 0 ||
	    (request->set &&
	     !(remarks.set = catalog_find_recorded(&catalog, request->set, &error))))
		return complain(EXIT_FAILURE, "%s", error.message);
	now = past_now(&catalog, options->file);
	remarks.now_usec = now.usec;
	if (past_range_parse(request->since, request->until, now, &remarks.range, &error) < 0)
		return complain(EXIT_USAGE, "%s", error.message);

	record_begin(options->format, FIELDS);
	if (fetch(&report, &remarks.range, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);
	if (!request->follow && firing_table_print_notes(&report.table) < 0)
		return complain_no_memory();
	output_flush();
	alert_remarks_print(&remarks, report.end, report.n_shown == 0);
	return request->follow ? follow(&report) : EXIT_SUCCESS;
}
