#include "remote/past.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/duration.h"
#include "output/human.h"
#include "output/output.h"

struct present past_now(const struct catalog *catalog, bool is_file)
{
	uint64_t end = 0;

	for (size_t i = 0; is_file && i < catalog->n_sets + catalog->n_past_sets; i++)
		end = MAX(end, catalog->sets[i].kept.until_usec);
	return (struct present){ end ?: clock_usec(CLOCK_REALTIME), end > 0 };
}

int past_range_parse(const char *since, const char *until, struct present now,
                     struct past_range *ret, struct error *error)
{
	struct when start, end;
	int r = when_parse_range(since, until, now, &start, &end, error);

	if (r < 0)
		return r;
	/* "now" is the end on either clock. */
	if (!end.absolute && end.usec == now.usec)
		end.usec = 0;
	*ret = (struct past_range){ start.usec, end.usec, since ? start.absolute : end.absolute };
	return 0;
}

uint64_t past_range_length(const struct past_range *range, const struct catalog_set *set)
{
	const struct catalog_kept *kept = &set->kept;
	uint64_t since = MAX(range->since_usec, kept->since_usec);
	uint64_t until = MIN(range->until_usec ?: UINT64_MAX, kept->until_usec);

	if (since < until)
		return until - since;
	/* On a clock that was stepped since, it may be anywhere. */
	until = range->until_usec ?: UINT64_MAX;
	return MIN(until - MIN(until, range->since_usec), kept->until_usec - kept->since_usec);
}

uint64_t past_step(const struct catalog_set *set, uint64_t length_usec, size_t points)
{
	static const unsigned msec[] = { 2,       5,        10,       20,       50,      100,
		                         200,     500,      1000,     2000,     5000,    10000,
		                         15000,   20000,    30000,    60000,    120000,  180000,
		                         300000,  600000,   900000,   1200000,  1800000, 3600000,
		                         7200000, 10800000, 14400000, 21600000, 43200000 };
	uint64_t least = howmany(length_usec, MAX(points, 1));

	if (least <= set->interval_usec)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(msec); i++)
		if (msec[i] * USEC_PER_MSEC >= least)
			return msec[i] * USEC_PER_MSEC;
	return roundup(least, USEC_PER_DAY);
}

static int call(struct counterd *connection, const char *method, const struct past_query *query,
                bool changed_only)
{
	const struct past_range *range = &query->range;
	json_auto_t *object = json_pack(
	        "{s:s, s:o*, s:o*, s:o*, s:o*, s:o*, s:o*}", "set", query->set->name, "sinceUsec",
	        range->since_usec ? json_integer((json_int_t)range->since_usec) : NULL, "untilUsec",
	        range->until_usec ? json_integer((json_int_t)range->until_usec) : NULL, "stepUsec",
	        query->step_usec ? json_integer((json_int_t)query->step_usec) : NULL, "summaries",
	        query->summaries ? json_true() : NULL, "asRecorded",
	        range->as_recorded ? json_true() : NULL, "changedOnly",
	        changed_only ? json_true() : NULL);
	AUTO_FREE char *text = json_dumps(object, JSON_COMPACT);

	return text ? counterd_call(connection, method, text, COUNTERD_MORE) : -ENOMEM;
}

int past_call(struct counterd *connection, const struct past_query *query)
{
	return call(connection, "io.counterd.History", query, true);
}

int past_call_export(struct counterd *connection, const struct past_query *query)
{
	return call(connection, "io.counterd.Export", query, false);
}

/* Few replies describe the set, and to parse each one a second time would double the cost. */
static bool may_describe_set(const struct counterd_reply *reply)
{
	static const char key[] = "\"set\":";

	for (const char *p = counterd_reply_json(reply); (p = strstr(p, key));) {
		p += strlen(key);
		if (p[strspn(p, " \t\r\n")] == '{')
			return true;
	}
	return false;
}

int past_note_set(struct catalog *described, const struct counterd_reply *reply)
{
	json_auto_t *parameters = may_describe_set(reply) ? remote_parameters(reply) : NULL;
	json_t *set = json_object_get(parameters, "set");

	return json_is_object(set) ? catalog_hold(described, set) : 0;
}

int past_fetch(const struct past_query *query, past_fn take, void *userdata, struct error *error)
{
	const char *socket = query->socket;
	AUTO_CLEAR(catalog) described = { 0 };
	AUTO(counterd) connection = NULL;
	bool more = true;
	int r;

	r = remote_connect(socket, &connection, error)
	            ?: remote_check(past_call(connection, query), socket, error);
	while (r == 0 && more) {
		AUTO(counterd_reply) reply = NULL;

		r = remote_wait(connection, socket, &reply, error)
		            ?: remote_check_reply(reply, socket, error)
		            ?: remote_check(past_note_set(&described, reply), socket, error);
		if (r < 0)
			return r;
		more = counterd_reply_continues(reply);
		if (counterd_reply_sample(reply) || counterd_reply_skipped(reply) > 0)
			r = take(userdata, described.sets ?: query->set, reply, error);
	}
	return MIN(r, 0);
}

void past_add_limit(struct buffer *out, const struct catalog_set *set, const char *limit)
{
	if (strcmp(limit, "start") == 0)
		buffer_add_string(out, "recording began then");
	else if (strcmp(limit, "history") == 0)
		buffer_printf(out, "the set has history = %s",
		              duration_format(set->history_usec).text);
	else if (strcmp(limit, "keep") == 0)
		buffer_printf(out, "the set has keep = %s", duration_format(set->keep_usec).text);
	else if (strcmp(limit, "history-max") == 0 || strcmp(limit, "store-max") == 0)
		buffer_printf(out, "%s is reached", limit);
	else if (strcmp(limit, "file") == 0)
		buffer_add_string(out, "nothing older was saved");
	else if (strcmp(limit, "damage") == 0)
		buffer_add_string(out, "what is older is damaged");
	else if (strcmp(limit, "disk") == 0)
		buffer_add_string(out, "the disk does not answer");
	else
		buffer_printf(out, "the limit is \"%s\"", limit);
}

static void add_why_empty(struct buffer *out, const struct catalog_set *set,
                          const struct past_range *range, uint64_t now_usec)
{
	const struct catalog_kept *kept = &set->kept;
	uint64_t until = MIN(range->until_usec ?: now_usec, now_usec);

	if (kept->until_usec == 0) {
		buffer_printf(out, "\"%s\" has none yet; it takes one every %s", set->name,
		              human_duration(set->interval_usec).text);
	} else if (range->since_usec > now_usec && now_usec > kept->until_usec) {
		buffer_printf(out, "%s is in the future", human_date(range->since_usec).text);
	} else if (until <= kept->since_usec) {
		buffer_printf(out, "the oldest of \"%s\" is from %s, since ", set->name,
		              human_date(kept->since_usec).text);
		past_add_limit(out, set, kept->limit);
	} else if (until - MIN(until, range->since_usec) < set->interval_usec &&
	           range->since_usec < kept->until_usec + set->interval_usec &&
	           range->since_usec < until) {
		buffer_printf(out, "\"%s\" takes one every %s", set->name,
		              human_duration(set->interval_usec).text);
	} else if (range->since_usec >= kept->until_usec) {
		buffer_printf(out, "the newest of \"%s\" is from %s", set->name,
		              human_date(kept->until_usec).text);
	} else {
		buffer_printf(out,
		              "it lies in a gap, when counterd was not running or \"%s\" was not "
		              "recorded; there are samples before and after it",
		              set->name);
	}
}

void past_explain_empty(const struct catalog_set *set, const struct past_range *range,
                        uint64_t now_usec, struct error *ret)
{
	AUTO_CLEAR(buffer) why = { 0 };

	if (!catalog_set_has_history(set)) {
		error_format(ret,
		             "the set \"%s\" keeps no history; add \"history = 15min\" to it, or "
		             "\"keep = 7d\" for the disk, and run counterctl reload",
		             set->name);
		return;
	}
	add_why_empty(&why, set, range, now_usec);
	error_format(ret, "no samples in that time; %s", buffer_string(&why) ?: "out of memory");
}
