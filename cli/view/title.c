#include "view/title.h"

#include <ctype.h>
#include <errno.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/hash.h"
#include "output/display.h"
#include "output/human.h"
#include "set/row_title.h"
#include "target/container/container_path.h"

struct title_entry {
	/* As they were given. */
	char *plain, *key;
	/* Made safe and told from the others; and that cut to the width. */
	char *title, *shown;
	/* While a pass groups those that read the same: the first of them, and its notes. */
	struct title_entry *first;
	size_t n_alike;
	size_t common;
	UT_hash_handle hh, key_hh;
};

static void get_labels(const struct counterd_row *row, const char *labels[LABEL_COUNT])
{
	for (enum label i = 0; i < LABEL_COUNT; i++)
		labels[i] = counterd_row_label(row, label_name(i));
}

void title_add(struct buffer *out, const char *by, const struct counterd_row *row)
{
	const char *key = counterd_row_key(row), *labels[LABEL_COUNT];

	get_labels(row, labels);
	/* History can hold the rows of an earlier `by`. */
	if (strcmp(by, "cpu") == 0 && isdigit((unsigned char)*key) && !counterd_row_name(row))
		buffer_add_string(out, "CPU ");
	row_title_add(out, key, counterd_row_name(row), labels);
}

void title_add_cgroup(struct buffer *out, const struct counterd_row *row)
{
	const char *labels[LABEL_COUNT];

	get_labels(row, labels);
	if (labels[LABEL_CGROUP])
		row_title_add_cgroup(out, labels[LABEL_CGROUP], labels);
}

void titles_clear(struct titles *titles)
{
	HASH_CLEAR(key_hh, titles->by_key);
	for (size_t i = 0; i < titles->n; i++) {
		free(titles->entries[i].plain);
		free(titles->entries[i].title);
		free(titles->entries[i].key);
		free(titles->entries[i].shown);
	}
	free(titles->entries);
	*titles = (struct titles){ 0 };
}

static void replace(struct titles *titles, char **text, struct buffer *with)
{
	char *fresh = buffer_take_string(with);

	titles->failed |= !fresh;
	if (fresh)
		free(TAKE(*text, fresh));
}

void titles_add(struct titles *titles, const char *title, const char *key)
{
	struct title_entry *entry;

	if (!title || ARRAY_RESERVE(titles->entries, titles->capacity, titles->n + 1) < 0) {
		titles->failed = true;
		return;
	}
	entry = &titles->entries[titles->n++];
	entry->plain = strdup(title);
	entry->key = strdup(key);
	titles->failed |= !entry->plain || !entry->key;
}

static void titles_add_row(struct titles *titles, const char *by, const struct counterd_row *row)
{
	AUTO_CLEAR(buffer) title = { 0 };

	title_add(&title, by, row);
	titles_add(titles, buffer_string(&title), counterd_row_key(row));
}

void titles_add_sample(struct titles *titles, const char *by, const struct counterd_sample *sample)
{
	for (size_t i = 0; counterd_sample_row(sample, i); i++)
		titles_add_row(titles, by, counterd_sample_row(sample, i));
}

static size_t common_prefix(const char *a, const char *b)
{
	size_t n = 0;

	while (a[n] && a[n] == b[n])
		n++;
	return n;
}

/* Groups those shown alike. `common` is how many bytes their keys, or else titles, start with. */
static void group(struct titles *titles, bool of_keys)
{
	struct title_entry *seen = NULL, *first;

	for (size_t i = 0; !titles->failed && i < titles->n; i++) {
		struct title_entry *entry = &titles->entries[i];

		HASH_FIND_STR(seen, entry->shown, first);
		if (!first) {
			first = entry;
			first->n_alike = 0;
			first->common = SIZE_MAX;
			HASH_ADD_KEYPTR(hh, seen, entry->shown, strlen(entry->shown), entry);
			titles->failed |= !HASH_ADDED(entry);
		}
		entry->first = first;
		first->n_alike++;
		first->common =
		        MIN(first->common, of_keys ? common_prefix(first->key, entry->key)
		                                   : common_prefix(first->title, entry->title));
	}
	HASH_CLEAR(hh, seen);
}

/* Whether its group holds a text other than `text`, which is that of the group's first. */
static bool group_differs(const struct title_entry *entry, const char *text)
{
	return entry->first->n_alike > 1 && entry->first->common < strlen(text);
}

/* Adds a container's id, or else the first folder in which the paths differ. */
static void qualify(struct titles *titles, struct title_entry *entry)
{
	const char *folder = entry->key + entry->first->common;
	AUTO_CLEAR(buffer) part = { 0 };
	struct container_path parsed;
	struct buffer title = { 0 };

	while (folder > entry->key && folder[-1] != '/')
		folder--;
	container_path_parse(entry->key, &parsed);
	if (*parsed.id && strstr(folder, parsed.id))
		buffer_add(&part, parsed.id, ROW_TITLE_ID_DIGITS);
	else
		row_title_add_path(&part, folder, strcspn(folder, "/"));
	titles->failed |= !buffer_string(&part);
	if (titles->failed || strstr(entry->title, part.data))
		return;
	buffer_printf(&title, "%s (", entry->title);
	display_add(&title, part.data);
	buffer_add_char(&title, ')');
	replace(titles, &entry->title, &title);
}

static void cut(struct titles *titles, struct title_entry *entry, size_t width, const char *suffix)
{
	struct buffer shown = { 0 };

	display_add_cut(&shown, entry->title, width - MIN(width, strlen(suffix)), CUT_MIDDLE);
	buffer_add_string(&shown, suffix);
	replace(titles, &entry->shown, &shown);
}

/* The middle that was cut held the difference: shows the title from the word that it is in. */
static void cut_at_difference(struct titles *titles, struct title_entry *entry, size_t width)
{
	size_t at = entry->first->common, used;
	AUTO_FREE char *head = NULL;
	struct buffer shown = { 0 };

	for (size_t back = 0; at > 0 && back < width / 4 && !strchr("/-_. ", entry->title[at - 1]);
	     back++)
		at--;
	while (at > 0 && (entry->title[at] & 0xc0) == 0x80)
		at--;
	head = strndup(entry->title, at);
	shown.failed = !head;
	used = display_add_cut(&shown, head ?: "", width / 3, CUT_END);
	display_add_cut(&shown, entry->title + at, width - used, CUT_END);
	replace(titles, &entry->shown, &shown);
}

static struct title_entry *find_key(const struct titles *titles, const char *key)
{
	struct title_entry *entry;

	HASH_FIND(key_hh, titles->by_key, key, strlen(key), entry);
	return entry;
}

/* The first keeps its title. A number that another title happens to end in is passed over. */
static void number(struct titles *titles, size_t width)
{
	struct title_entry *seen = NULL, *first, *other;

	for (size_t i = 0; !titles->failed && i < titles->n; i++) {
		struct title_entry *entry = &titles->entries[i];
		const struct title_entry *same = find_key(titles, entry->key);

		if (titles->keys_are_rows && same != entry &&
		    strcmp(same->plain, entry->plain) == 0) {
			struct buffer copy = { 0 };

			buffer_add_string(&copy, same->shown);
			replace(titles, &entry->shown, &copy);
			continue;
		}
		entry->n_alike = 1;
		HASH_FIND_STR(seen, entry->shown, first);
		for (other = first; other && !titles->failed;) {
			cut(titles, entry, width, human_printf(" #%zu", ++first->n_alike).text);
			HASH_FIND_STR(seen, entry->shown, other);
		}
		HASH_ADD_KEYPTR(hh, seen, entry->shown, strlen(entry->shown), entry);
		titles->failed |= !HASH_ADDED(entry);
	}
	HASH_CLEAR(hh, seen);
}

static void begin_fit(struct titles *titles, struct title_entry *entry)
{
	struct buffer safe = { 0 };

	display_add(&safe, entry->plain);
	replace(titles, &entry->title, &safe);
	if (!titles->failed)
		cut(titles, entry, SIZE_MAX, "");
	if (find_key(titles, entry->key))
		return;
	HASH_ADD_KEYPTR(key_hh, titles->by_key, entry->key, strlen(entry->key), entry);
	titles->failed |= !entry->key_hh.tbl;
}

int titles_fit(struct titles *titles, size_t width)
{
	struct title_entry *entries = titles->entries;

	for (size_t i = 0; !titles->failed && i < titles->n; i++)
		begin_fit(titles, &entries[i]);
	group(titles, true);
	for (size_t i = 0; !titles->failed && i < titles->n; i++) {
		if (group_differs(&entries[i], entries[i].first->key))
			qualify(titles, &entries[i]);
		cut(titles, &entries[i], width, "");
	}
	group(titles, false);
	for (size_t i = 0; !titles->failed && i < titles->n; i++)
		if (group_differs(&entries[i], entries[i].first->title))
			cut_at_difference(titles, &entries[i], width);
	number(titles, width);
	return titles->failed ? -ENOMEM : 0;
}

const char *titles_get(const struct titles *titles, size_t index)
{
	return titles->entries[index].shown;
}

const char *titles_get_whole(const struct titles *titles, size_t index)
{
	return titles->entries[index].title;
}

const char *titles_find(const struct titles *titles, const char *key)
{
	const struct title_entry *entry = find_key(titles, key);

	return entry ? entry->shown : NULL;
}

size_t titles_width(const struct titles *titles)
{
	size_t width = 0;

	for (size_t i = 0; i < titles->n; i++)
		width = MAX(width, display_width(titles->entries[i].shown));
	return width;
}
