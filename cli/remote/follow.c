#include "remote/follow.h"

#include <string.h>

/* The oldest sample of a fast set can expire again before we have asked for it. */
#define RESUME_ATTEMPTS 3

void follow_clear(struct follow *follow)
{
	stream_clear(&follow->stream);
}

static int request(struct stream *stream, struct counterd *connection)
{
	struct follow *follow = (struct follow *)stream;
	const struct follow_cursor *resume = &follow->resume;

	if (follow->opening)
		return opening_call(follow->opening, connection);
	counterd_use_changed_only(connection, true);
	/* A history that was cut short goes on from the cursor, like any stream. */
	if (*follow->last.epoch)
		follow->since_usec = 0;
	if (follow->since_usec > 0)
		return counterd_history(connection, follow->set, follow->since_usec, 0,
		                        follow->interval_usec);
	return counterd_subscribe(connection, follow->set, follow->interval_usec,
	                          *resume->epoch ? resume->epoch : NULL, resume->seq);
}

static void move_cursor(struct follow_cursor *cursor, const char *epoch, uint64_t seq)
{
	snprintf(cursor->epoch, sizeof(cursor->epoch), "%s", epoch);
	cursor->seq = seq;
}

static void resume_at_oldest(struct follow *follow, const struct counterd_reply *reply)
{
	json_auto_t *details = remote_parameters(reply);
	uint64_t oldest = remote_number(details, "oldestSeq");

	if (oldest > 0 && ++follow->n_expired <= RESUME_ATTEMPTS)
		move_cursor(&follow->resume, remote_text(details, "epoch"), oldest - 1);
	else
		move_cursor(&follow->resume, "", 0);
	if (follow->n_expired <= RESUME_ATTEMPTS + 1)
		stream_clear(&follow->stream);
}

static void advance(struct follow *follow, const struct counterd_sample *sample)
{
	const char *epoch = counterd_sample_epoch(sample);
	uint64_t generation = counterd_sample_generation(sample);
	uint64_t first = counterd_sample_first_seq(sample);
	bool started = *follow->last.epoch, same = strcmp(follow->last.epoch, epoch) == 0;
	uint64_t expected = same ? follow->last.seq + 1 : 1;

	follow->news = (struct follow_news){
		.back = TAKE(follow->back, false),
		.new_epoch = started && !same,
		.new_layout = !same || generation != follow->generation,
		.missed_ticks = started && first > expected ? first - expected : 0,
	};
	move_cursor(&follow->last, epoch, counterd_sample_seq(sample));
	follow->resume = follow->last;
	follow->generation = generation;
	follow->n_expired = 0;
}

int follow_next(struct follow *follow, struct counterd_reply **ret, struct error *error)
{
	follow->stream.request = request;
	for (;;) {
		AUTO(counterd_reply) reply = NULL;
		int r = stream_next(&follow->stream, &reply, error);

		if (r != STREAM_REPLY)
			return r;
		follow->back |= follow->stream.back;
		if (follow->opening && follow->stream.n_replies == 1) {
			r = opening_check(follow->opening, reply, follow->stream.socket, error);
			if (r < 0)
				return r;
			if (r > 0) {
				stream_clear(&follow->stream);
				continue;
			}
		}
		if (remote_is_error(reply, "io.counterd.CursorExpired")) {
			follow->since_usec = 0;
			resume_at_oldest(follow, reply);
			continue;
		}
		r = remote_check_reply(reply, follow->stream.socket, error);
		if (r < 0)
			return r;
		if (!counterd_reply_continues(reply))
			follow->since_usec = 0;
		if (counterd_reply_sample(reply)) {
			advance(follow, counterd_reply_sample(reply));
			*ret = TAKE_PTR(reply);
			return STREAM_REPLY;
		}
	}
}
