/*
 * libcounterd's reader. The pieces of an input are the replies of one call with changedOnly, and
 * each is also read by itself. All that a sample lists must then be there to ask for.
 */
#include <errno.h>

#include "client/reply.h"
#include "fuzz.h"

static void check_value(const struct counterd_row *row, const char *event)
{
	uint64_t number, bound, duration, time;
	const char *part;
	bool estimated;

	counterd_row_delta(row, event, &number);
	counterd_row_total(row, event, &number);
	counterd_row_coverage(row, event);
	counterd_row_peak(row, event, &number, &duration, &time, &estimated);
	for (size_t i = 0; (part = counterd_row_part(row, event, i)); i++)
		counterd_row_part_total(row, event, part, &number);
	for (size_t i = 0, last = 0; counterd_row_bucket(row, event, i, &bound) == 0; i++) {
		require(i == 0 || bound > last);
		counterd_row_bucket_delta(row, event, bound, &number);
		last = bound;
	}
}

static void check_row(const struct counterd_sample *sample, const struct counterd_row *row)
{
	const char *name;
	double value;

	require(counterd_row_key(row));
	counterd_row_changed(row);
	for (size_t i = 0; (name = counterd_sample_event(sample, i)); i++)
		check_value(row, name);
	for (size_t i = 0; (name = counterd_sample_metric(sample, i)); i++)
		counterd_row_metric(row, name, &value);
}

static void parse(struct snapshot text, struct client_rebuild *rebuild)
{
	const struct counterd_sample *sample;
	struct counterd_reply *reply = NULL;
	const struct counterd_row *row;
	int r = client_reply_parse(text.data, text.size, rebuild, &reply);

	require(r == 0 || r == -EBADMSG);
	sample = reply ? counterd_reply_sample(reply) : NULL;
	for (size_t i = 0; sample && (row = counterd_sample_row(sample, i)); i++)
		check_row(sample, row);
	if (sample && counterd_sample_remainder(sample))
		check_row(sample, counterd_sample_remainder(sample));
	counterd_reply_free(reply);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct snapshot input = { (const char *)data, size };
	AUTO_CLEAR(client_rebuild) rebuild = { 0 };

	while (input.size > 0) {
		struct snapshot text = fuzz_take(&input);

		parse(text, NULL);
		parse(text, &rebuild);
	}
	return 0;
}
