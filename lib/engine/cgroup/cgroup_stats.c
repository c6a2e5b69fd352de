#include "engine/cgroup/cgroup_stats.h"

#include <sys/param.h>

#include "base/array.h"
#include "engine/cgroup/stat_gain.h"

/* What is remembered of one cgroup. The whole machine has the id 0. */
struct baseline {
	uint64_t id;
	/* Of the row that has its counts so far, or 0. */
	uint64_t row_serial;
	/* The stats whose counts up to `last` are in that row; and those that it did not have. */
	unsigned known, absent;
	struct counter_list last;
	/* The last pass that came by it. */
	uint64_t pass;
	/* A pass has missed it, so its next gain is not all of its own interval. */
	bool late;
	UT_hash_handle hh;
};

struct cgroup_stats {
	const struct backend_context *context;
	const struct backend *backend;
	/* The stats that some column wants, and those of them that are being counted. */
	unsigned wanted, counting;
	/* Ids rise, so a cgroup with a lower one than this was there before counting began. */
	uint64_t highest_id;
	struct baseline *baselines;
	uint64_t n_passes;

	struct stat_files files;
	struct device_stack devices;
	struct stat_reading reading;
};

/* One round of all the cgroups. */
struct pass {
	struct cgroup_stats *stats;
	/* The stats to read. */
	unsigned mask;
	bool commit;
	/* It only takes readings to count from. */
	bool starting;
	size_t n_visited;
	/* For each stat: why some cgroup does not have it, or NULL. */
	const char *lacks[CGROUP_STAT_COUNT];
};

static inline bool is_in(const struct column *column, unsigned mask)
{
	return column->event->kind == EVENT_CGROUP && !column->refusal &&
	       mask & STAT_BIT(column->event->cgroup_stat);
}

#define FOR_EACH_COLUMN(stats, mask, i)                                                            \
	for (size_t i = 0; (i) < (stats)->context->plan->n_columns; (i)++)                         \
		if (is_in(&(stats)->context->plan->columns[i], (mask)))

/* The row of a set in total; otherwise NULL. */
static HOT struct row *total_row(const struct cgroup_stats *stats)
{
	return stats->context->plan->config->by == BY_TOTAL ? stats->context->rows->list : NULL;
}

static HOT void add_gain(const struct cgroup_stats *stats, struct row *row, unsigned mask,
                         struct stat_gain gain)
{
	FOR_EACH_COLUMN (stats, mask, i) {
		struct tally *tally = &row->tallies[i];

		tally_add_exact(tally, gain.amount);
		tally->incomplete |= gain.incomplete || tally->absence;
	}
}

/* With counts as well, from another cgroup or from earlier in the interval, it is incomplete. */
static void add_absence(const struct cgroup_stats *stats, struct row *row, unsigned mask,
                        enum reason reason)
{
	FOR_EACH_COLUMN (stats, mask, i) {
		struct tally *tally = &row->tallies[i];

		tally->absence = (uint8_t)reason;
		tally->incomplete |= tally->served || tally->has_total;
	}
}

/* What a cgroup gained since it was last read has gone with it. */
static void add_loss(const struct cgroup_stats *stats, struct row *row, unsigned mask,
                     const struct baseline *baseline)
{
	unsigned absent = baseline ? baseline->absent : 0;

	add_absence(stats, row, mask & absent, REASON_UNSUPPORTED);
	add_gain(stats, row, mask & ~absent, (struct stat_gain){ .incomplete = true });
}

static HOT struct baseline *find_baseline(const struct cgroup_stats *stats, uint64_t id)
{
	struct baseline *baseline;

	HASH_FIND(hh, stats->baselines, &id, sizeof(id), baseline);
	return baseline;
}

static void baseline_free(struct baseline *baseline)
{
	counter_list_clear(&baseline->last);
	free(baseline);
}

/* NULL when out of memory. */
static struct baseline *add_baseline(struct cgroup_stats *stats, struct baseline initial)
{
	struct baseline *baseline = malloc(sizeof(*baseline));

	if (!baseline)
		return NULL;
	*baseline = initial;
	if (ARRAY_RESERVE(baseline->last.counters, baseline->last.capacity, CGROUP_STAT_COUNT) == 0)
		HASH_ADD(hh, stats->baselines, id, sizeof(baseline->id), baseline);
	if (HASH_ADDED(baseline))
		return baseline;
	baseline_free(baseline);
	return NULL;
}

static void forget_baselines(struct cgroup_stats *stats)
{
	struct baseline *baseline = stats->baselines;

	HASH_CLEAR(hh, stats->baselines);
	while (baseline)
		baseline_free(TAKE(baseline, baseline->hh.next));
}

static HOT void count_stat(struct pass *pass, const struct backend_cgroup *cgroup,
                           const struct baseline *baseline, enum cgroup_stat stat)
{
	struct cgroup_stats *stats = pass->stats;
	bool is_root = !cgroup->path || (stats->files.has_root && strcmp(cgroup->path, ".") == 0);
	struct stat_gain gain = { .incomplete = true };
	int result = stats->reading.results[stat];

	if (stat_files_explain(stat, result)) {
		add_absence(stats, cgroup->row, STAT_BIT(stat),
		            result == -EACCES ? REASON_DENIED : REASON_UNSUPPORTED);
	} else if (result < 0) {
		add_loss(stats, cgroup->row, STAT_BIT(stat), baseline);
	} else {
		if (baseline->known & STAT_BIT(stat))
			gain = stat_gain_between(&baseline->last, &stats->reading.list, stat,
			                         is_root, &stats->devices);
		gain.incomplete |= baseline->late;
		add_gain(stats, cgroup->row, STAT_BIT(stat), gain);
	}
}

static HOT int copy_counters(struct counter_list *to, const struct counter_list *from,
                             unsigned mask)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < from->count; i++)
		if (mask & STAT_BIT(from->counters[i].stat))
			r = counter_list_add(to, from->counters[i]);
	return r;
}

/* After an error that may pass, the old reading stays, and the gain comes later. */
static HOT void remember_reading(const struct pass *pass, struct baseline *baseline)
{
	const struct stat_reading *reading = &pass->stats->reading;
	struct counter_list *last = &baseline->last;
	unsigned read = 0, absent = 0;
	size_t n_kept = 0;

	for (enum cgroup_stat stat = 0; stat < CGROUP_STAT_COUNT; stat++) {
		if (!(pass->mask & STAT_BIT(stat)))
			continue;
		if (reading->results[stat] == 0)
			read |= STAT_BIT(stat);
		else if (stat_files_explain(stat, reading->results[stat]))
			absent |= STAT_BIT(stat);
	}
	baseline->late = (read | absent) != pass->mask || (baseline->late && pass->starting);
	baseline->known = (baseline->known & ~absent) | read;
	baseline->absent = (baseline->absent & ~read) | absent;
	for (size_t i = 0; i < last->count; i++)
		if (baseline->known & ~read & STAT_BIT(last->counters[i].stat))
			last->counters[n_kept++] = last->counters[i];
	last->count = n_kept;
	if (copy_counters(last, &reading->list, read) < 0)
		baseline->known &= ~read;
}

static HOT void visit(void *userdata, const struct backend_cgroup *cgroup)
{
	struct pass *pass = userdata;
	struct cgroup_stats *stats = pass->stats;
	uint64_t serial = cgroup->row ? cgroup->row->serial : 0;
	struct baseline *baseline = find_baseline(stats, cgroup->id);
	struct baseline unseen = { .id = cgroup->id, .row_serial = serial };

	pass->n_visited++;
	if (cgroup->id > stats->highest_id && !cgroup->joined_late)
		unseen.known = stats->counting;
	if (!baseline)
		baseline = pass->commit ? add_baseline(stats, unseen) : &unseen;
	if (!baseline) {
		/* Without a reading to go on from, all that it has would be counted later. */
		if (pass->starting)
			stats->highest_id = MAX(stats->highest_id, cgroup->id);
		else if (cgroup->row)
			add_loss(stats, cgroup->row, pass->mask, NULL);
		return;
	}
	baseline->pass = stats->n_passes;
	if (TAKE(baseline->row_serial, serial) != serial)
		baseline->known = 0;
	if (!cgroup->row)
		return;
	stat_files_read(&stats->files, cgroup->path, cgroup->id, pass->mask, &stats->reading);
	for (enum cgroup_stat stat = 0; stat < CGROUP_STAT_COUNT; stat++) {
		if (!(pass->mask & STAT_BIT(stat)))
			continue;
		pass->lacks[stat] =
		        stat_files_explain(stat, stats->reading.results[stat]) ?: pass->lacks[stat];
		if (!pass->starting)
			count_stat(pass, cgroup, baseline, stat);
	}
	if (pass->commit)
		remember_reading(pass, baseline);
}

static HOT void update_notes(const struct pass *pass)
{
	static const char prefix[] = "some cgroups are not counted: ";

	FOR_EACH_COLUMN (pass->stats, pass->mask, i) {
		struct column *column = &pass->stats->context->plan->columns[i];
		const char *lack = pass->lacks[column->event->cgroup_stat];

		if (!lack)
			free(TAKE_PTR(column->note));
		else if (!column->note || !strstr(column->note, lack))
			column_set_note(column, REASON_NONE, "%s%s", prefix, lack);
	}
}

static HOT void visit_all(struct pass *pass)
{
	struct cgroup_stats *stats = pass->stats;

	stats->n_passes++;
	rows_touch_all(stats->context->rows);
	device_stack_forget(&stats->devices);
	if (stats->context->plan->config->scope != SCOPE_MACHINE)
		stats->backend->ops->for_each_cgroup(stats->backend, visit, pass);
	else
		visit(pass, &(struct backend_cgroup){ .row = total_row(stats) });
	update_notes(pass);
}

/* A row that has gone keeps its baseline, and so its reasons, until a tick has shown it. */
static HOT void visit_gone_rows(const struct pass *pass)
{
	struct cgroup_stats *stats = pass->stats;
	struct row *row;

	DL_FOREACH (stats->context->rows->list, row) {
		struct baseline *baseline = row->gone ? find_baseline(stats, row->id) : NULL;

		if (row->gone)
			add_loss(stats, row, pass->mask, baseline);
		if (baseline)
			baseline->pass = stats->n_passes;
	}
}

/* Until the set is ready, the back end may not have found all its cgroups again. */
static HOT void review_unvisited(const struct pass *pass)
{
	struct cgroup_stats *stats = pass->stats;
	struct row *total = total_row(stats);
	struct baseline *baseline, *next;

	HASH_ITER (hh, stats->baselines, baseline, next) {
		if (baseline->pass == stats->n_passes)
			continue;
		if (total)
			add_loss(stats, total, pass->mask, baseline);
		baseline->late |= pass->commit;
		if (pass->commit && stats->context->is_ready) {
			/* Were it to turn up again, it must not count from its birth once more. */
			stats->highest_id = MAX(stats->highest_id, baseline->id);
			HASH_DEL(stats->baselines, baseline);
			baseline_free(baseline);
		}
	}
}

HOT void cgroup_stats_collect(struct cgroup_stats *stats, bool commit)
{
	struct pass pass = { stats, stats ? stats->counting : 0, commit };
	struct row *total = pass.mask ? total_row(stats) : NULL;

	if (!pass.mask)
		return;
	visit_all(&pass);
	visit_gone_rows(&pass);
	review_unvisited(&pass);
	if (total && pass.n_visited == 0)
		FOR_EACH_COLUMN (stats, pass.mask, i)
			total->tallies[i].served |= !total->tallies[i].absence;
}

void cgroup_stats_apply(struct cgroup_stats *stats)
{
	struct pass pass = { .stats = stats, .commit = true, .starting = true };

	if (!stats)
		return;
	if (!stats->context->plan->enabled) {
		stats->counting = 0;
		forget_baselines(stats);
		return;
	}
	pass.mask = stats->wanted & ~stats->counting;
	if (!pass.mask || !stats->context->is_ready)
		return;
	visit_all(&pass);
	stats->counting = stats->wanted;
	for (const struct baseline *each = stats->baselines; each; each = each->hh.next)
		stats->highest_id = MAX(stats->highest_id, each->id);
}

HOT void cgroup_stats_save(const struct cgroup_stats *stats, struct buffer *out)
{
	size_t section;

	if (!stats)
		return;
	section = state_begin_section(out, SECTION_CGROUP_STATS);
	SNAPSHOT_PUT(out, stats->counting, stats->highest_id, HASH_COUNT(stats->baselines));
	for (const struct baseline *each = stats->baselines; each; each = each->hh.next) {
		SNAPSHOT_PUT(out, each->id, each->row_serial, each->known, each->absent,
		             each->last.count);
		buffer_add(out, each->last.counters,
		           each->last.count * sizeof(*each->last.counters));
	}
	snapshot_end_section(out, section);
}

static int restore(struct cgroup_stats *stats, const struct cgroup_stats_state *saved)
{
	stats->counting = stats->wanted & saved->counting;
	stats->highest_id = saved->highest_id;
	for (size_t i = 0; i < saved->n_cgroups; i++) {
		const struct cgroup_state *cgroup = &saved->cgroups[i];
		const struct counter_list last = { cgroup->counters, cgroup->n_counters };
		struct baseline *baseline;

		if (find_baseline(stats, cgroup->id))
			return -EBADMSG;
		for (size_t j = 0; j < last.count; j++)
			if (last.counters[j].stat >= CGROUP_STAT_COUNT)
				return -EBADMSG;
		baseline = add_baseline(stats, (struct baseline){
		                                       .id = cgroup->id,
		                                       .row_serial = cgroup->row_serial,
		                                       .known = stats->counting & cgroup->known,
		                                       .absent = stats->counting & cgroup->absent,
		                               });
		if (!baseline || copy_counters(&baseline->last, &last, baseline->known) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Why the set's rows cannot have what a cgroup's files say, or NULL. */
static const char *check_target(const struct set_config *config)
{
	if (scope_is_tasks(config->scope))
		return "the kernel keeps it for cgroups, not for tasks; use cgroup = or unit =";
	if (config->by != BY_TOTAL && config->by != BY_CGROUP)
		return "the kernel keeps one figure for a cgroup; use by = cgroup or by = total";
	return config->cpus ? "the kernel keeps one figure for all CPUs; remove cpus =" : NULL;
}

static int check_column(struct cgroup_stats *stats, struct column *column)
{
	const struct set_config *config = stats->context->plan->config;
	const char *why = check_target(config);
	int r = why ? 0
	            : stat_files_check(&stats->files, column->event->cgroup_stat,
	                               config->scope == SCOPE_MACHINE, &why);

	if (why)
		column_set_note(column, REASON_UNSUPPORTED, "%s", why);
	else
		stats->wanted |= STAT_BIT(column->event->cgroup_stat);
	return r;
}

int cgroup_stats_new(const struct backend_context *context, const struct backend *backend,
                     const struct cgroup_stats_state *saved, struct cgroup_stats **ret)
{
	AUTO(cgroup_stats) stats = NULL;
	struct plan *plan = context->plan;
	size_t first = 0;
	int r;

	while (first < plan->n_columns && !is_in(&plan->columns[first], UINT_MAX))
		first++;
	if (first == plan->n_columns) {
		*ret = NULL;
		return 0;
	}
	stats = malloc(sizeof(*stats));
	if (!stats)
		return -ENOMEM;
	*stats = (struct cgroup_stats){ context, backend, .devices = { context->env->sysfs } };
	r = stat_files_init(&stats->files);
	FOR_EACH_COLUMN (stats, UINT_MAX, i)
		r = r ?: check_column(stats, &plan->columns[i]);
	if (r == 0 && saved)
		r = restore(stats, saved);
	if (r < 0)
		return r;
	*ret = stats->wanted ? TAKE_PTR(stats) : NULL;
	return 0;
}

void cgroup_stats_free(struct cgroup_stats *stats)
{
	if (!stats)
		return;
	forget_baselines(stats);
	stat_files_clear(&stats->files);
	device_stack_clear(&stats->devices);
	counter_list_clear(&stats->reading.list);
	free(stats);
}
