#include "history/store/removal.h"

#include <sys/param.h>
#include <syslog.h>

struct trim {
	const struct catalog *catalog;
	removal_cutoff_fn cutoff;
	int64_t uptime_usec;
};

/* A full disk must not keep us from freeing it, so notes that cannot be saved wait. */
static void save_notes(struct catalog *catalog)
{
	catalog_save_notes(catalog, true, NULL);
	catalog->folder->wanted_bytes = 0;
}

int removal_unlink(struct catalog *catalog, struct segment *segment, enum history_limit why,
                   struct error *error)
{
	AUTO_FREE char *damaged = NULL;
	int r;

	if (segment->state == SEGMENT_DAMAGED) {
		damaged = strdup(segment->path);
		if (!damaged)
			return error_no_memory(error);
		catalog_keep_limits(catalog);
	}
	for (const struct extent *e = segment->contents.extents; e; e = e->hh.next)
		catalog_note_drop(catalog, e, UINT64_MAX, why);
	save_notes(catalog);
	r = folder_remove(catalog->folder, segment, error);
	if (r == 0 && damaged)
		segment_notice(&catalog->folder->owner, LOG_NOTICE,
		               "removed the damaged file %s, %s", damaged,
		               why == LIMIT_KEEP ? "which is older than every set's keep"
		                                 : "to stay within store-max");
	return r;
}

static uint64_t cutoff_of(const struct trim *trim, const struct extent *extent)
{
	const struct run *run = catalog_run_of(trim->catalog, extent);

	if (!run)
		return 0;
	return notes_time(&trim->catalog->notes, run->clock, trim->cutoff(run, trim->uptime_usec));
}

static int drop_records(struct segment *segment, void *trim)
{
	for (const struct extent *e = segment->contents.extents; e; e = e->hh.next) {
		uint64_t cutoff = cutoff_of(trim, e);
		int r = 0;

		if (e->first_until_usec <= cutoff)
			r = contents_drop(&segment->contents, segment->database, e, cutoff);
		if (r < 0)
			return r;
	}
	return contents_load(&segment->contents, segment->database);
}

int removal_trim(struct catalog *catalog, struct segment *segment, removal_cutoff_fn cutoff,
                 int64_t uptime_usec, enum history_limit why, struct error *error)
{
	struct trim trim = { catalog, cutoff, uptime_usec };
	bool keeps_some = false;
	int r;

	for (const struct extent *e = segment->contents.extents; e; e = e->hh.next) {
		catalog_note_drop(catalog, e, cutoff_of(&trim, e), why);
		keeps_some |= e->range.until_usec > cutoff_of(&trim, e);
	}
	if (!keeps_some)
		return removal_unlink(catalog, segment, why, error);
	save_notes(catalog);
	r = folder_change(catalog->folder, segment, drop_records, &trim, true, error);
	segment->trimmed |= r == 0;
	return r;
}

static int vacuum(struct segment *segment, void *n_pages)
{
	return database_vacuum(segment->database, *(uint64_t *)n_pages);
}

int removal_vacuum_step(struct folder *folder, struct error *error)
{
	/* Each page that moves changes a few others, and they all pass through the log. */
	uint64_t n_pages = MIN(folder_reserve(folder) / DATABASE_PAGE_BYTES / 6 + 1, 512);

	for (size_t i = 0; i < folder->n_segments; i++) {
		struct segment *segment = folder->segments[i];
		int r = 0;

		/* The current file soon fills the pages that packing frees. */
		if (segment->state != SEGMENT_SOUND || segment->type == SEGMENT_NOTES ||
		    (!segment->trimmed && folder_is_current(folder, segment)))
			continue;
		if (segment->size.free_bytes == 0 && !segment->writing) {
			segment->trimmed = false;
			continue;
		}
		if (segment->size.free_bytes > 0)
			r = folder_change(folder, segment, vacuum, &n_pages, true, error);
		if (r < 0)
			return r;
		r = segment_checkpoint(segment, true);
		if (r < 0)
			return segment_error(segment, "write", r, error);
		if (segment->size.free_bytes == 0) {
			segment->trimmed = false;
			if (!folder_is_current(folder, segment))
				segment_close(segment);
		}
		return 1;
	}
	return 0;
}
