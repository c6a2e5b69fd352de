#include "history/store/expiry.h"

#include <sys/param.h>

#include "history/store/removal.h"

/* A file is rewritten once it has a record that is past its `keep` by this share, or by an hour. */
#define GRACE_SHARE 16

/* Longer than any machine is up, and far from overflowing. */
#define FOREVER_USEC (INT64_MAX / 4)

static int64_t span_of(uint64_t keep_usec)
{
	return keep_usec == 0 || keep_usec > FOREVER_USEC ? FOREVER_USEC : (int64_t)keep_usec;
}

static int64_t cutoff(const struct run *run, int64_t now_usec)
{
	return now_usec - span_of(run->set->keep_usec);
}

static bool is_overdue(const struct catalog *catalog, const struct extent *extent, int64_t now_usec)
{
	const struct run *run = catalog_run_of(catalog, extent);
	int64_t grace_usec;

	if (!run)
		return false;
	grace_usec = (int64_t)MIN(run->set->keep_usec / GRACE_SHARE, USEC_PER_HOUR);
	return notes_uptime(&catalog->notes, run->clock, extent->first_until_usec) <=
	       cutoff(run, now_usec) - grace_usec;
}

static bool has_expired(const struct catalog *catalog, const struct segment *segment,
                        int64_t now_usec)
{
	for (const struct extent *e = segment->contents.extents; e; e = e->hh.next) {
		const struct run *run = catalog_run_of(catalog, e);

		if (run && notes_uptime(&catalog->notes, run->clock, e->range.until_usec) >
		                   cutoff(run, now_usec))
			return false;
	}
	return true;
}

/* What cannot be read of it may be of any set, and as new as the damage. */
static bool damage_has_expired(const struct notes *notes, const struct segment *segment,
                               int64_t now_usec)
{
	const struct damage_notes *damage = notes_find_damage(notes, segment->number);
	uint64_t keep_usec = 0;

	for (const struct set_notes *set = notes->sets; set; set = set->hh.next)
		keep_usec = MAX(keep_usec, set->keep_usec);
	return damage && damage->found_usec <= now_usec - span_of(keep_usec);
}

int expiry_step(struct catalog *catalog, int64_t now_usec, struct error *error)
{
	struct folder *folder = catalog->folder;

	/* Whole files go first, which works on a full disk too. */
	for (size_t i = 0; i < folder->n_segments; i++) {
		struct segment *segment = folder->segments[i];
		bool may_go = segment->state == SEGMENT_SOUND && segment->type != SEGMENT_NOTES &&
		              (segment->contents.extents || !folder_is_current(folder, segment));

		/* Damage can make a file look empty. */
		if (may_go && !segment->contents.extents) {
			int r = folder_verify(folder, segment, error);

			if (r < 0)
				return r;
		}
		if (segment->state == SEGMENT_DAMAGED) {
			if (!notes_find_damage(&catalog->notes, segment->number) &&
			    notes_add_damage(&catalog->notes, segment->number, now_usec) < 0)
				return error_no_memory(error);
			may_go = damage_has_expired(&catalog->notes, segment, now_usec);
		}
		if (may_go && has_expired(catalog, segment, now_usec))
			return removal_unlink(catalog, segment, LIMIT_KEEP, error) ?: 1;
	}
	for (size_t i = 0; i < folder->n_segments; i++) {
		struct segment *segment = folder->segments[i];

		if (segment->state != SEGMENT_SOUND)
			continue;
		for (const struct extent *e = segment->contents.extents; e; e = e->hh.next)
			if (is_overdue(catalog, e, now_usec))
				return removal_trim(catalog, segment, cutoff, now_usec, LIMIT_KEEP,
				                    error)
				               ?: 1;
	}
	return 0;
}
