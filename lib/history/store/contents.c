#include "history/store/contents.h"

#include <errno.h>

#include "base/array.h"

void contents_clear(struct contents *contents)
{
	struct extent *extent = contents->extents, *next;

	HASH_CLEAR(hh, contents->extents);
	for (; extent; extent = next) {
		next = extent->hh.next;
		free(extent->loose);
		free(extent);
	}
	*contents = (struct contents){ 0 };
}

struct extent *contents_find(const struct contents *contents, uint64_t run, uint64_t kind)
{
	struct extent *extent;
	struct extent_id id;

	memset(&id, 0, sizeof(id));
	id.run = run;
	id.kind = kind;
	HASH_FIND(hh, contents->extents, &id, sizeof(id), extent);
	return extent;
}

/* Notes a record, or with a wider range several, at the end of its extent. */
static int note(struct contents *contents, const struct record *record,
                const struct sample_range *range, uint64_t last_key)
{
	struct extent *extent = contents_find(contents, record->run, record->kind);

	if (!extent) {
		extent = calloc(1, sizeof(*extent));
		if (!extent)
			return -ENOMEM;
		extent->id = (struct extent_id){ record->run, record->kind };
		extent->clock = record->clock;
		extent->first_until_usec = record->range.until_usec;
		HASH_ADD(hh, contents->extents, id, sizeof(extent->id), extent);
		if (!HASH_ADDED(extent)) {
			free(extent);
			return -ENOMEM;
		}
	}
	if (LANE_OF(record->key) == LOOSE_LANE) {
		if (ARRAY_RESERVE(extent->loose, extent->loose_capacity, extent->n_loose + 1) < 0)
			return -ENOMEM;
		extent->loose[extent->n_loose++] = *record;
		contents->last_loose = record->key;
	} else {
		extent->first_key = extent->first_key ?: record->key;
		extent->last_key = last_key;
	}
	sample_range_extend(&extent->range, range);
	return 0;
}

/* Steps that grow by an eighth soon cross any damage, and pass over little that is sound. */
static uint64_t next_try(uint64_t start, uint64_t last)
{
	return last + 1 + (last - start) / 8;
}

/* Finds a key up to `limit` at which a seek works, and moves `*bad` up to the last that failed. */
static int cross_damage(struct database *database, uint64_t *bad, uint64_t limit, uint64_t *ret)
{
	uint64_t first_lane = LANE_OF(*bad), lane = first_lane, start = *bad;
	struct record record;

	for (;;) {
		for (uint64_t key = start; key <= LANE_END(lane); key = next_try(start, key)) {
			int r = database_seek(database, key < limit ? key : limit, &record);

			if (r != -EBADMSG) {
				*ret = key < limit ? key : limit;
				return r < 0 ? r : 1;
			}
			if (key >= limit)
				return 0;
			*bad = key;
		}
		if (lane == LOOSE_LANE)
			return 0;
		lane = next_try(first_lane, lane);
		lane = lane < LOOSE_LANE ? lane : LOOSE_LANE;
		start = LANE_START(lane);
	}
}

/* The first record that can be read, with a key from `key` to `limit`. Returns 1 with it, or 0. */
static int next_record(struct contents *contents, struct database *database, uint64_t key,
                       uint64_t limit, struct record *ret)
{
	int r = database_seek(database, key, ret);
	uint64_t bad = key;

	if (r == -EBADMSG) {
		/* A seek goes down from the root, so one bad page costs only the rows below it. */
		contents->damaged = true;
		r = cross_damage(database, &bad, limit, &key);
		if (r <= 0)
			return r;
		while (key - bad > 1) {
			uint64_t middle = bad + (key - bad) / 2;

			if (database_seek(database, middle, ret) == -EBADMSG)
				bad = middle;
			else
				key = middle;
		}
		r = database_seek(database, key, ret);
	}
	contents->damaged |= database_saw_damage(database);
	if (r == -EBADMSG)
		return 0;
	return r > 0 ? ret->key <= limit : r;
}

static bool same_extent(const struct record *a, const struct record *b)
{
	return a->run == b->run && a->kind == b->kind;
}

static int load_lane(struct contents *contents, struct database *database,
                     const struct record *first)
{
	uint64_t end = LANE_END(LANE_OF(first->key));
	struct sample_range range = first->range;
	struct record last, next;
	int r;

	r = database_seek_back(database, end, &last);
	if (r < 0 && r != -EBADMSG)
		return r;
	if (r <= 0 || last.key < first->key) {
		contents->damaged = true;
		last = *first;
		while ((r = next_record(contents, database, last.key + 1, end, &next)) > 0)
			last = next;
		if (r < 0)
			return r;
	}
	contents->last_lane = LANE_OF(first->key);
	if (!same_extent(first, &last) || contents_find(contents, first->run, first->kind)) {
		contents->damaged = true;
		return 0;
	}
	range.n_samples += last.key - first->key;
	range.last_seq = last.range.last_seq;
	range.until_usec = last.range.until_usec;
	return note(contents, first, &range, last.key);
}

int contents_load(struct contents *contents, struct database *database)
{
	uint64_t key = LANE_START(FIRST_LANE);
	struct record record;
	int r;

	contents_clear(contents);
	while ((r = next_record(contents, database, key, LANE_END(LOOSE_LANE), &record)) > 0) {
		bool loose = LANE_OF(record.key) == LOOSE_LANE;

		if (record.kind == KIND_NOTES)
			contents->damaged = true;
		else if (loose)
			r = note(contents, &record, &record.range, 0);
		else
			r = load_lane(contents, database, &record);
		if (r < 0)
			break;
		key = 1 + (loose ? record.key : LANE_END(LANE_OF(record.key)));
	}
	return r;
}

static bool reaches(const struct sample_range *range, uint64_t seq, uint64_t time_usec)
{
	return range->last_seq >= seq && range->until_usec >= time_usec;
}

int contents_search(struct contents *contents, struct database *database,
                    const struct extent *extent, uint64_t after, uint64_t seq, uint64_t time_usec,
                    struct record *ret)
{
	uint64_t low = extent->first_key > after ? extent->first_key : after + 1;
	uint64_t high = extent->last_key;
	const struct record *last = &contents->last_found;
	bool found = false;
	bool reads_on =
	        low <= last->key && last->key <= high && !reaches(&last->range, seq, time_usec);

	if (reads_on)
		low = last->key + 1;
	while (low <= high) {
		uint64_t middle = TAKE(reads_on, false) ? low : low + (high - low) / 2, before;
		struct record record;
		int r = next_record(contents, database, middle, high, &record);

		if (r < 0)
			return r;
		/* In a sound lane each number belongs to a record. */
		before = r > 0 ? record.key - record.range.n_samples : middle;
		if (r == 0 || record.run != extent->id.run || record.kind != extent->id.kind) {
			contents->damaged = true;
			high = middle - 1;
			continue;
		}
		contents->damaged |= before >= middle;
		if (reaches(&record.range, seq, time_usec)) {
			*ret = contents->last_found = record;
			found = true;
			high = before < middle ? before : middle - 1;
		} else {
			low = record.key + 1;
		}
	}
	for (size_t i = 0; !found && i < extent->n_loose; i++) {
		found = extent->loose[i].key > after &&
		        reaches(&extent->loose[i].range, seq, time_usec);
		if (found)
			*ret = extent->loose[i];
	}
	return found;
}

static int put_packed(struct contents *contents, struct database *database,
                      const struct extent *extent, struct record *record, const void *data)
{
	uint64_t before = extent ? extent->last_key : 0;

	before = before ?: LANE_START(++contents->last_lane);
	record->key = before + record->range.n_samples;
	if (LANE_OF(before) >= LOOSE_LANE || record->range.n_samples > LANE_END(0) ||
	    LANE_OF(record->key) != LANE_OF(before))
		return -EFBIG;
	return database_put(database, record, data);
}

int contents_append(struct contents *contents, struct database *database,
                    const struct record *record, const void *data, bool needs_packing)
{
	const struct extent *extent = contents_find(contents, record->run, record->kind);
	struct record keyed = *record;
	int r;

	if (needs_packing || (extent && extent->n_loose > 0)) {
		keyed.key = (contents->last_loose ?: LANE_START(LOOSE_LANE)) + 1;
		r = database_put(database, &keyed, data);
	} else {
		r = put_packed(contents, database, extent, &keyed, data);
	}
	return r < 0 ? r : note(contents, &keyed, &keyed.range, keyed.key);
}

int contents_pack(struct contents *contents, struct database *database, struct extent *extent,
                  size_t n_loose, const struct record *record, const void *data)
{
	struct record keyed = *record;
	int r = 0;

	/* First, so that their pages are used again. */
	for (size_t i = 0; r == 0 && i < n_loose; i++)
		r = database_delete(database, extent->loose[i].key, extent->loose[i].key);
	if (r == 0)
		r = put_packed(contents, database, extent, &keyed, data);
	if (r < 0)
		return r;
	if (extent->first_key == 0) {
		extent->first_key = keyed.key;
		extent->first_until_usec = keyed.range.until_usec;
	}
	extent->last_key = keyed.key;
	extent->n_loose -= n_loose;
	memmove(extent->loose, extent->loose + n_loose, extent->n_loose * sizeof(*extent->loose));
	return 0;
}

int contents_drop(struct contents *contents, struct database *database, const struct extent *extent,
                  uint64_t time_usec)
{
	struct record kept = { .key = UINT64_MAX };
	int r;

	r = contents_search(contents, database, extent, 0, 0, time_usec + 1, &kept);
	if (r >= 0 && contents->damaged)
		return -EBADMSG;
	if (r >= 0 && extent->first_key > 0)
		r = database_delete(database, extent->first_key,
		                    kept.key <= extent->last_key ? kept.key - 1 : extent->last_key);
	for (size_t i = 0; r >= 0 && i < extent->n_loose && extent->loose[i].key < kept.key; i++)
		r = database_delete(database, extent->loose[i].key, extent->loose[i].key);
	return r < 0 ? r : 0;
}
