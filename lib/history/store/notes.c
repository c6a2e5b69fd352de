#include "history/store/notes.h"

#include <errno.h>
#include <jansson.h>

#include "base/array.h"
#include "base/json_text.h"

/* Enough for tens of thousands of sets and boots. */
#define MAX_TEXT_BYTES (8 << 20)

/* The last boot's length is saved this often. Its records tell the rest, if it has any. */
#define UPTIME_STEP_USEC ((int64_t)USEC_PER_HOUR)

#define SET_FORMAT "{s:s, s:I, s:i, s:i, s:[sI], s:[sI]}"

DEFINE_AUTO(json_t, json_decref)

static void remove_set(struct notes *notes, struct set_notes *set)
{
	HASH_DEL(notes->sets, set);
	free(set->name);
	free(set);
}

void notes_clear(struct notes *notes)
{
	struct set_notes *set, *next;

	HASH_ITER (hh, notes->sets, set, next)
		remove_set(notes, set);
	free(notes->boots);
	free(notes->damage);
	*notes = (struct notes){ 0 };
}

struct set_notes *notes_find_set(const struct notes *notes, const char *name)
{
	struct set_notes *set;

	HASH_FIND_STR(notes->sets, name, set);
	return set;
}

struct set_notes *notes_get_set(struct notes *notes, const char *name)
{
	struct set_notes *set = notes_find_set(notes, name);

	if (set)
		return set;
	set = calloc(1, sizeof(*set));
	if (!set)
		return NULL;
	set->name = strdup(name);
	if (set->name)
		HASH_ADD_KEYPTR(hh, notes->sets, set->name, strlen(name), set);
	if (HASH_ADDED(set))
		return set;
	free(set->name);
	free(set);
	return NULL;
}

static struct boot_notes *find_boot(const struct notes *notes, uint64_t id)
{
	for (size_t i = notes->n_boots; i-- > 0;)
		if (notes->boots[i].id == id)
			return &notes->boots[i];
	return NULL;
}

static int add_boot(struct notes *notes, uint64_t id, int64_t start_usec, int64_t end_usec)
{
	if (ARRAY_RESERVE(notes->boots, notes->boots_capacity, notes->n_boots + 1) < 0)
		return -ENOMEM;
	notes->boots[notes->n_boots++] = (struct boot_notes){ id, start_usec, end_usec };
	return 0;
}

/* What to add to a time for its uptime. It is unsigned so that nonsense wraps. */
static uint64_t shift_of(const struct notes *notes, struct wall_clock clock)
{
	const struct boot_notes *boot = find_boot(notes, clock.boot);

	return (uint64_t)(boot ? boot->start_usec : 0) - (uint64_t)clock.offset_usec;
}

int64_t notes_uptime(const struct notes *notes, struct wall_clock clock, uint64_t time_usec)
{
	return (int64_t)(time_usec + shift_of(notes, clock));
}

uint64_t notes_time(const struct notes *notes, struct wall_clock clock, int64_t uptime_usec)
{
	int64_t time_usec = (int64_t)((uint64_t)uptime_usec - shift_of(notes, clock));

	return time_usec > 0 ? (uint64_t)time_usec : 0;
}

int notes_see_time(struct notes *notes, struct wall_clock clock, uint64_t time_usec,
                   bool has_records)
{
	struct boot_notes *boot = find_boot(notes, clock.boot);
	int64_t uptime;

	if (!boot) {
		uptime = notes->n_boots > 0 ? notes->boots[notes->n_boots - 1].end_usec : 0;
		if (add_boot(notes, clock.boot, uptime, uptime) < 0)
			return -ENOMEM;
		boot = &notes->boots[notes->n_boots - 1];
		notes->changed = true;
	}
	boot->has_records |= has_records;
	uptime = notes_uptime(notes, clock, time_usec);
	if (uptime > boot->end_usec) {
		notes->changed |= uptime / UPTIME_STEP_USEC != boot->end_usec / UPTIME_STEP_USEC;
		boot->end_usec = uptime;
	}
	return 0;
}

const struct damage_notes *notes_find_damage(const struct notes *notes, uint64_t number)
{
	for (size_t i = 0; i < notes->n_damaged; i++)
		if (notes->damage[i].number == number)
			return &notes->damage[i];
	return NULL;
}

int notes_add_damage(struct notes *notes, uint64_t number, int64_t found_usec)
{
	if (ARRAY_RESERVE(notes->damage, notes->damage_capacity, notes->n_damaged + 1) < 0)
		return -ENOMEM;
	notes->damage[notes->n_damaged++] = (struct damage_notes){ number, found_usec };
	notes->changed = true;
	return 0;
}

void notes_prune(struct notes *notes)
{
	struct set_notes *set, *next;
	size_t n_kept = 0;

	HASH_ITER (hh, notes->sets, set, next)
		if (!set->in_use && !set->has_records)
			remove_set(notes, set);
	for (size_t i = 0; i < notes->n_boots; i++)
		if (notes->boots[i].has_records || i == notes->n_boots - 1)
			notes->boots[n_kept++] = notes->boots[i];
	notes->n_boots = n_kept;
}

static int parse_set(struct notes *notes, json_t *json)
{
	const char *name, *tick_epoch, *alert_epoch;
	json_int_t keep, tick, alert;
	int tick_limit, limit;
	struct set_notes *set;

	if (json_unpack(json, SET_FORMAT, "name", &name, "keep", &keep, "tickLimit", &tick_limit,
	                "limit", &limit, "droppedTick", &tick_epoch, &tick, "droppedAlert",
	                &alert_epoch, &alert) < 0 ||
	    (unsigned)tick_limit > LIMIT_FILE || (unsigned)limit > LIMIT_FILE)
		return -EBADMSG;
	set = notes_get_set(notes, name);
	if (!set)
		return -ENOMEM;
	set->keep_usec = (uint64_t)keep;
	set->tick_limit = (enum history_limit)tick_limit;
	set->limit = (enum history_limit)limit;
	snprintf(set->tick.epoch, EPOCH_SIZE, "%s", tick_epoch);
	set->tick.seq = (uint64_t)tick;
	snprintf(set->alert.epoch, EPOCH_SIZE, "%s", alert_epoch);
	set->alert.seq = (uint64_t)alert;
	return 0;
}

static int parse(struct notes *notes, json_t *json)
{
	json_t *sets, *boots, *damage;
	json_int_t a, b, c;
	int r = 0;

	if (json_unpack(json, "{s:I, s:o, s:o, s:o}", "lastRun", &a, "sets", &sets, "boots", &boots,
	                "damaged", &damage) < 0)
		return -EBADMSG;
	notes->last_run = (uint64_t)a;
	for (size_t i = 0; r == 0 && i < json_array_size(sets); i++)
		r = parse_set(notes, json_array_get(sets, i));
	for (size_t i = 0; r == 0 && i < json_array_size(boots); i++)
		r = json_unpack(json_array_get(boots, i), "[III]", &a, &b, &c) < 0
		            ? -EBADMSG
		            : add_boot(notes, (uint64_t)a, b, c);
	for (size_t i = 0; r == 0 && i < json_array_size(damage); i++)
		r = json_unpack(json_array_get(damage, i), "[II]", &a, &b) < 0
		            ? -EBADMSG
		            : notes_add_damage(notes, (uint64_t)a, b);
	return r;
}

int notes_parse(struct notes *notes, const struct buffer *text)
{
	AUTO(json_t) json = NULL;
	int r;

	if (text->size > MAX_TEXT_BYTES)
		return -EBADMSG;
	r = json_parse(text->data, text->size, 0, NULL, &json) ?: parse(notes, json);
	/* json_unpack() allocates too. */
	if (r < 0 && errno == ENOMEM)
		r = -ENOMEM;
	if (r < 0)
		notes_clear(notes);
	notes->changed = false;
	return r;
}

static json_t *encode(const struct notes *notes)
{
	AUTO(json_t) sets = json_array();
	AUTO(json_t) boots = json_array();
	AUTO(json_t) damage = json_array();
	int r = 0;

	for (const struct set_notes *set = notes->sets; set; set = set->hh.next)
		r |= json_array_append_new(
		        sets,
		        json_pack(SET_FORMAT, "name", set->name, "keep", (json_int_t)set->keep_usec,
		                  "tickLimit", set->tick_limit, "limit", set->limit, "droppedTick",
		                  set->tick.epoch, (json_int_t)set->tick.seq, "droppedAlert",
		                  set->alert.epoch, (json_int_t)set->alert.seq));
	for (size_t i = 0; i < notes->n_boots; i++)
		r |= json_array_append_new(boots, json_pack("[III]", (json_int_t)notes->boots[i].id,
		                                            (json_int_t)notes->boots[i].start_usec,
		                                            (json_int_t)notes->boots[i].end_usec));
	for (size_t i = 0; i < notes->n_damaged; i++)
		r |= json_array_append_new(damage,
		                           json_pack("[II]", (json_int_t)notes->damage[i].number,
		                                     (json_int_t)notes->damage[i].found_usec));
	if (r != 0)
		return NULL;
	return json_pack("{s:I, s:O, s:O, s:O}", "lastRun", (json_int_t)notes->last_run, "sets",
	                 sets, "boots", boots, "damaged", damage);
}

int notes_put(const struct notes *notes, struct database *database)
{
	struct record record = { .key = NOTES_KEY, .kind = KIND_NOTES, .range.n_samples = 1 };
	AUTO(json_t) json = encode(notes);
	AUTO_FREE char *text = NULL;

	record.size = json ? json_dumpb(json, NULL, 0, JSON_COMPACT) : 0;
	text = record.size > 0 ? malloc(record.size) : NULL;
	if (!text || json_dumpb(json, text, record.size, JSON_COMPACT) != record.size)
		return -ENOMEM;
	return database_delete(database, NOTES_KEY, NOTES_KEY)
	               ?: database_put(database, &record, text);
}
