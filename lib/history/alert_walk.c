#include "history/alert_walk.h"

#include <math.h>
#include <sys/param.h>

#include "base/array.h"
#include "history/clock_steps.h"

/* In present times. It is empty if it ends before it begins. */
struct piece {
	uint64_t since_usec, until_usec;
};

/* The part of the request's range that lies in a span. */
static struct piece piece_of(const struct alert_walk *walk, size_t index)
{
	const struct alert_request *request = walk->request;
	const struct alert_span *span = &walk->source->spans[index];
	int64_t step = request->as_recorded ? span->step_usec : 0;
	struct piece piece = { request->since_usec ? time_add_step(request->since_usec, step) : 0,
		               time_add_step(request->until_usec, step) };

	if (index > 0)
		piece.since_usec = MAX(piece.since_usec, span->since_usec);
	if (index + 1 < walk->source->n_spans)
		piece.until_usec = MIN(piece.until_usec, span[1].since_usec - 1);
	return piece;
}

void alert_walk_init(struct alert_walk *walk, const struct alert_source *source,
                     const struct alert_request *request)
{
	uint64_t end =
	        time_add_step(source->end_usec, alert_source_step(source, source->end_clock));

	*walk = (struct alert_walk){ source, request, .since_usec = UINT64_MAX };
	for (size_t i = 0; i < source->n_spans; i++) {
		struct piece piece = piece_of(walk, i);

		if (piece.since_usec > piece.until_usec)
			continue;
		walk->since_usec = MIN(walk->since_usec, piece.since_usec);
		walk->until_usec = MAX(walk->until_usec, piece.until_usec);
	}
	if (walk->since_usec > end)
		walk->stage = WALK_END;
}

void alert_walk_clear(struct alert_walk *walk)
{
	alert_item_clear(&walk->item);
	alert_item_clear(&walk->firing);
	free(TAKE_PTR(walk->carried));
}

static bool firing_touches(const struct alert_walk *walk, struct piece piece)
{
	return piece.since_usec <= piece.until_usec &&
	       alert_source_since(walk->source, &walk->firing.record) <= piece.until_usec &&
	       alert_source_time(walk->source, &walk->firing.record) >= piece.since_usec;
}

bool alert_walk_wants_firing(const struct alert_walk *walk)
{
	for (size_t i = 0; i < walk->source->n_spans; i++)
		if (firing_touches(walk, piece_of(walk, i)))
			return true;
	return false;
}

static int find_end(struct alert_walk *walk, struct history_store *store, uint64_t firing,
                    struct error *error)
{
	const struct alert_source *source = walk->source;
	struct alert_record *last = &walk->firing.record;
	int r = alert_source_read_last(source, store, firing, &walk->firing, error);

	if (r <= 0)
		return r;
	if (last->event == ALERT_FIRED || last->event == ALERT_ONGOING) {
		last->event = ALERT_UNKNOWN;
		last->value = NAN;
		if (!source->live && last->number >= source->whole_from) {
			last->number = source->last_number + 1;
			last->time_usec = source->end_usec;
			last->clock = source->end_clock;
		}
	}
	return firing_touches(walk, (struct piece){ walk->since_usec, walk->until_usec })
	               ? ALERT_WALK_FIRING
	               : 0;
}

static void begin_gathering(struct alert_walk *walk, uint64_t scan, uint64_t lowest, uint64_t next)
{
	walk->stage = WALK_GATHER;
	walk->scan = scan;
	walk->lowest = lowest;
	walk->needed = walk->next = next;
	walk->n_carried = walk->n_taken = 0;
}

static int start(struct alert_walk *walk, struct history_store *store, struct error *error)
{
	const struct alert_source *source = walk->source;
	struct alert_record *record = &walk->item.record;
	int r = alert_source_read(source, store, 0, walk->since_usec, &walk->item, error);

	if (r > 0) {
		walk->lost = record->lost;
		begin_gathering(walk, MIN(record->checkpoint, record->number), 0, record->number);
	} else if (r == 0) {
		r = alert_source_read(source, store, source->last_number, 0, &walk->item, error);
		begin_gathering(walk, r > 0 ? record->checkpoint : 0, 0, source->last_number + 1);
	}
	return MIN(r, 0);
}

static int compare_numbers(const void *a, const void *b)
{
	uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;

	return (x > y) - (x < y);
}

static int gather(struct alert_walk *walk, struct history_store *store, struct error *error)
{
	const struct alert_record *record = &walk->item.record;
	int r = alert_source_read(walk->source, store, walk->scan, 0, &walk->item, error);

	if (r < 0)
		return r;
	/* A checkpoint with a hole may lack some. */
	if (r > 0 && record->number > walk->scan)
		walk->needed = MAX(walk->needed, record->number);
	if (r == 0 || record->checkpoint >= walk->needed || walk->next <= 1) {
		if (walk->n_carried > 0)
			qsort(walk->carried, walk->n_carried, sizeof(uint64_t), compare_numbers);
		walk->stage = WALK_CARRY;
		return 0;
	}
	walk->scan = record->number + 1;
	if (record->firing < walk->lowest || record->firing >= walk->next)
		return 0;
	if (ARRAY_RESERVE(walk->carried, walk->capacity, walk->n_carried + 1) < 0)
		return error_no_memory(error);
	walk->carried[walk->n_carried++] = record->firing;
	return 0;
}

static int carry(struct alert_walk *walk, struct history_store *store, struct error *error)
{
	uint64_t firing;

	if (walk->n_taken == walk->n_carried) {
		walk->stage = WALK_READ;
		return 0;
	}
	firing = walk->carried[walk->n_taken];
	while (walk->n_taken < walk->n_carried && walk->carried[walk->n_taken] == firing)
		walk->n_taken++;
	return find_end(walk, store, firing, error);
}

static int read_on(struct alert_walk *walk, struct history_store *store, struct error *error)
{
	const struct alert_record *record = &walk->item.record;
	int r = alert_source_read(walk->source, store, walk->next, 0, &walk->item, error);

	if (r > 0 && record->number > walk->next) {
		walk->lost += MIN(record->lost, record->number - walk->next);
		begin_gathering(walk, record->number, walk->next, record->number);
		return 0;
	}
	if (r <= 0 || alert_source_time(walk->source, record) > walk->until_usec) {
		walk->stage = WALK_END;
		return MIN(r, 0);
	}
	walk->next++;
	r = record->firing == record->number ? find_end(walk, store, record->firing, error) : 0;
	return r < 0 ? r : r | ALERT_WALK_RECORD;
}

int alert_walk_step(struct alert_walk *walk, struct history_store *store, struct error *error)
{
	switch (walk->stage) {
	case WALK_START:
		return start(walk, store, error);
	case WALK_GATHER:
		return gather(walk, store, error);
	case WALK_CARRY:
		return carry(walk, store, error);
	case WALK_READ:
		return read_on(walk, store, error);
	default:
		return 0;
	}
}
