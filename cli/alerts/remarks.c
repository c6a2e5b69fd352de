#include "alerts/remarks.h"

#include <sys/param.h>

#include "base/text.h"
#include "output/human.h"
#include "output/output.h"

/* Of the sets in keptSinceUsec. */
struct reach {
	/* Since when the alerts of any are known. */
	uint64_t oldest_usec;
	/* The one that is known for the shortest time, and how many begin within the range. */
	const char *set;
	uint64_t since_usec;
	size_t n_short;
};

static struct reach reach_of(const struct alert_remarks *remarks, json_t *kept)
{
	struct reach reach = { UINT64_MAX };

	for (void *at = json_object_iter(kept); at; at = json_object_iter_next(kept, at)) {
		uint64_t since = remote_number(kept, json_object_iter_key(at));

		reach.oldest_usec = MIN(reach.oldest_usec, since);
		reach.n_short += since > remarks->range.since_usec;
		if (since >= reach.since_usec) {
			reach.set = json_object_iter_key(at);
			reach.since_usec = since;
		}
	}
	return reach;
}

static void add_reach(struct buffer *out, const struct alert_remarks *remarks,
                      const struct reach *reach)
{
	const struct catalog_set *set = catalog_find_recorded(remarks->catalog, reach->set, NULL);

	buffer_printf(out, "the alerts of \"%s\" are known only from %s", reach->set,
	              human_date(reach->since_usec).text);
	if (set && !remarks->options->file && set->keep_usec == 0) {
		buffer_add_string(out, "; \"keep = 7d\" would put them on disk");
	} else if (set && !remarks->options->file && set->kept.until_usec > 0 &&
	           strncmp(set->kept.limit, "history", strlen("history")) != 0) {
		buffer_add_string(out, ", since ");
		past_add_limit(out, set, set->kept.limit);
	}
	if (reach->n_short > 1)
		buffer_printf(out, " (%zu sets begin within the range)", reach->n_short);
}

static int note_sample(void *userdata, UNUSED const struct catalog_set *set,
                       UNUSED const struct counterd_reply *reply, UNUSED struct error *error)
{
	*(bool *)userdata = true;
	return 1;
}

/* One of the sets, if all of them are on disk and none has a sample in the range. */
static const struct catalog_set *find_unsampled(const struct alert_remarks *remarks, json_t *kept)
{
	struct past_query query = { remarks->options->socket, .range = remarks->range };

	for (void *at = json_object_iter(kept); at; at = json_object_iter_next(kept, at)) {
		struct error error;
		bool sampled = false;

		query.set = catalog_find_recorded(remarks->catalog, json_object_iter_key(at), NULL);
		if (!query.set || query.set->keep_usec == 0 ||
		    past_fetch(&query, note_sample, &sampled, &error) < 0 || sampled)
			return NULL;
	}
	return query.set;
}

/* Returns whether that also says how far back alerts are known. */
static bool add_why_empty(struct buffer *out, const struct alert_remarks *remarks, json_t *kept,
                          const struct reach *reach)
{
	const struct past_range *range = &remarks->range;
	const struct catalog_set *unsampled;
	struct error why;

	if (!reach->set && remarks->set) {
		buffer_printf(out,
		              "the set \"%s\" has no alerts; add one with \"alert.NAME = ...\"",
		              remarks->set->name);
	} else if (!reach->set) {
		buffer_add_string(out, "no set has alerts; add one with \"alert.NAME = ...\"");
	} else if (range->since_usec > remarks->now_usec && !remarks->options->file) {
		buffer_printf(out, "%s is in the future", human_date(range->since_usec).text);
	} else if (range->until_usec > 0 && range->until_usec < reach->oldest_usec) {
		buffer_add_string(out, "nothing is known of that time; ");
		add_reach(out, remarks, reach);
	} else if ((unsampled = find_unsampled(remarks, kept))) {
		past_explain_empty(unsampled, range, remarks->now_usec, &why);
		buffer_printf(out, "no alert was judged: %s", why.message);
	} else {
		buffer_add_string(out, "no alert fired in that time");
		return false;
	}
	return true;
}

void alert_remarks_lost(const json_t *end)
{
	uint64_t lost = remote_number(end, "lostRecords");

	if (lost > 0)
		complain(0,
		         "some firings are missing, or lack their end: %s record%s dropped before "
		         "the disk could take them",
		         human_count(lost).text, lost == 1 ? " was" : "s were");
}

void alert_remarks_print(const struct alert_remarks *remarks, json_t *end, bool empty)
{
	json_t *kept = json_object_get(end, "keptSinceUsec");
	struct reach reach = reach_of(remarks, kept);
	AUTO_CLEAR(buffer) text = { 0 };
	AUTO_CLEAR(buffer) printable = { 0 };
	bool reach_is_told = empty && add_why_empty(&text, remarks, kept, &reach);

	if (empty && remarks->options->format == FORMAT_TABLE) {
		text_add_printable(&printable, buffer_string(&text) ?: "");
		puts(buffer_string(&printable) ?: "");
		output_flush();
	} else if (empty) {
		complain(0, "%s", buffer_string(&text) ?: "");
	}
	if (!reach_is_told && reach.n_short > 0 && remarks->range.since_usec > 0) {
		buffer_reset(&text);
		add_reach(&text, remarks, &reach);
		complain(0, "%s", buffer_string(&text) ?: "");
	}
	alert_remarks_lost(end);
}
