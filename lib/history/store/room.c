#include "history/store/room.h"

#include <inttypes.h>
#include <sys/param.h>

#include "history/store/removal.h"
#include "history/store/summaries.h"

/*
 * A tier keeps this share of the room against those above it. Otherwise hours would one day leave
 * no room for the newest ticks, nor for the minutes that hours are made of.
 */
static const unsigned least_shares[TIER_COUNT] = { [TIER_TICKS] = 4, [TIER_MINUTES] = 8 };

/* With less than this, other files have crowded us out, and giving way would gain nothing. */
#define LEAST_ROOM_BYTES (UINT64_C(256) << 10)

struct tier_files {
	struct segment *oldest;
	size_t count;
	uint64_t bytes;
};

/* It was filled under a higher max, and is too much to lose at once. */
static bool is_oversized(const struct folder *folder, const struct segment *segment)
{
	return segment->state == SEGMENT_SOUND && segment->type != SEGMENT_NOTES &&
	       segment->contents.extents && segment->size.bytes > 3 * folder_share(folder);
}

static uint64_t least_bytes(const struct folder *folder, enum tier tier)
{
	return least_shares[tier] ? folder_room(folder) / least_shares[tier] : 0;
}

/* Whether all of it would go before that many more bytes fit, however little went at a time. */
static bool must_all_go(const struct folder *folder, const struct segment *segment, uint64_t bytes)
{
	uint64_t rest_of_tier = 0;

	for (size_t i = 0; i < folder->n_segments; i++) {
		const struct segment *other = folder->segments[i];

		if (other != segment && other->type == segment->type &&
		    other->state != SEGMENT_FOREIGN)
			rest_of_tier += segment_claim(other);
	}
	return rest_of_tier > least_bytes(folder, segment->type) &&
	       folder_claim(folder) - segment_claim(segment) + folder_reserve(folder) + bytes >
	               folder->max_bytes;
}

static struct segment *choose(const struct folder *folder)
{
	struct tier_files tiers[SEGMENT_TYPE_COUNT] = { 0 };
	bool can_spare[TIER_COUNT];

	for (size_t i = 0; i < folder->n_segments; i++) {
		struct segment *segment = folder->segments[i];
		struct tier_files *files = &tiers[segment->type];

		if (segment->state == SEGMENT_FOREIGN)
			continue;
		files->oldest = files->oldest ?: segment;
		files->count++;
		files->bytes += segment_claim(segment);
	}
	if (tiers[SEGMENT_NOTES].count > 1)
		return tiers[SEGMENT_NOTES].oldest;
	for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
		const struct tier_files *files = &tiers[tier];

		can_spare[tier] =
		        files->count > 1 || (files->oldest && is_oversized(folder, files->oldest));
		if (can_spare[tier] && files->bytes > least_bytes(folder, tier))
			return files->oldest;
	}
	for (enum tier tier = 0; tier < TIER_COUNT; tier++)
		if (can_spare[tier])
			return tiers[tier].oldest;
	return tiers[TIER_TICKS].oldest ?: tiers[TIER_MINUTES].oldest ?: tiers[TIER_HOURS].oldest;
}

static int64_t same_for_all(UNUSED const struct run *run, int64_t uptime_usec)
{
	return uptime_usec;
}

/* Drops the oldest eighth of the time that it spans. */
static int trim(struct catalog *catalog, struct segment *segment, struct error *error)
{
	int64_t oldest = INT64_MAX, newest = INT64_MIN;
	int r;

	for (const struct extent *e = segment->contents.extents; e; e = e->hh.next) {
		const struct run *run = catalog_run_of(catalog, e);

		if (!run)
			return removal_unlink(catalog, segment, LIMIT_STORE_MAX, error);
		oldest =
		        MIN(oldest, notes_uptime(&catalog->notes, run->clock, e->first_until_usec));
		newest =
		        MAX(newest, notes_uptime(&catalog->notes, run->clock, e->range.until_usec));
	}
	r = removal_trim(catalog, segment, same_for_all, oldest + MAX(newest - oldest, 0) / 8,
	                 LIMIT_STORE_MAX, error);
	/* On a full disk, only a whole file can go. */
	if ((r == -EDQUOT && catalog->folder->wanted_bytes > 0) ||
	    ((r == -ENOSPC || r == -EDQUOT) && catalog->folder->overdrawn))
		return removal_unlink(catalog, segment, LIMIT_STORE_MAX, error);
	return r;
}

/* Whether a write failed for a reason that removing a file answers, and not for the disk's. */
static bool may_go_on(const struct folder *folder, int r)
{
	return r == -EBADMSG || (r == -EDQUOT && folder->wanted_bytes > 0);
}

/* Returns 1 if it freed something, or found damage. */
static int free_some(struct catalog *catalog, uint64_t bytes, struct error *error)
{
	struct folder *folder = catalog->folder;
	struct segment *segment;
	int r;

	r = removal_vacuum_step(folder, error);
	if (r > 0 || (r < 0 && !may_go_on(folder, r) && !folder->overdrawn))
		return r;
	segment = choose(folder);
	if (!segment)
		return 0;
	r = summaries_cover(catalog, segment, error);
	if (r < 0 && !may_go_on(folder, r) && !folder->overdrawn)
		return r;
	r = catalog_update(catalog, error);
	if (r == 0 && is_oversized(folder, segment) && !must_all_go(folder, segment, bytes))
		r = trim(catalog, segment, error);
	else if (r == 0)
		r = removal_unlink(catalog, segment, LIMIT_STORE_MAX, error);
	return r < 0 && r != -EBADMSG ? r : 1;
}

static int too_little(const struct folder *folder, uint64_t bytes, struct error *error)
{
	return error_set(error, -EDQUOT,
	                 "one write to %s needs %" PRIu64 "K, too much for store-max; raise that",
	                 folder->path, bytes >> 10);
}

int room_make(struct catalog *catalog, uint64_t bytes, struct error *error)
{
	struct folder *folder = catalog->folder;
	uint64_t room = folder_room(folder);
	int r = 1;

	folder->wanted_bytes = 0;
	if (folder_fits(folder, bytes))
		return 0;
	if (room < LEAST_ROOM_BYTES)
		return error_set(
		        error, -EDQUOT,
		        "files that counterd may not remove fill the store-max of %s; move "
		        "them, or raise that",
		        folder->path);
	if (bytes > room - 2 * folder_reserve(folder))
		return too_little(folder, bytes, error);

	folder->overdrawn = folder_bytes(folder) > folder->max_bytes;
	while (r > 0 && !folder_fits(folder, bytes))
		r = catalog_update(catalog, error) ?: free_some(catalog, bytes, error);
	folder->overdrawn = false;
	folder->wanted_bytes = 0;
	if (r == 0)
		return too_little(folder, bytes, error);
	return r < 0 ? r : catalog_update(catalog, error);
}
