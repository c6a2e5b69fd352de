#include "client/rebuild.h"

#include <errno.h>
#include <string.h>

#include "base/cleanup.h"

void client_rebuild_clear(struct client_rebuild *rebuild)
{
	json_decref(rebuild->rows);
	json_decref(rebuild->idle);
	free(rebuild->sent);
	*rebuild = (struct client_rebuild){ 0 };
}

static bool copy_member(json_t *to, const json_t *from, const char *key)
{
	json_t *member = json_object_get(from, key);

	return !member || json_object_set_nocheck(to, key, member) == 0;
}

/* Members are added in the order in which the daemon writes them. */
static json_t *make_idle_value(const json_t *last, json_t *idle)
{
	json_auto_t *value = json_object();

	if (!value || !copy_member(value, idle, "delta") || !copy_member(value, last, "total") ||
	    !copy_member(value, last, "estimated") || json_object_update(value, idle) < 0)
		return NULL;
	return TAKE_PTR(value);
}

static json_t *make_idle_row(const json_t *last, json_t *idle)
{
	json_t *idle_values = json_object_get(idle, "values");
	json_auto_t *row = json_object(), *values = json_object();

	if (!row || !values)
		return NULL;
	for (void *at = json_object_iter(idle_values); at;
	     at = json_object_iter_next(idle_values, at)) {
		const char *event = json_object_iter_key(at);
		json_t *value =
		        make_idle_value(json_object_get(json_object_get(last, "values"), event),
		                        json_object_iter_value(at));

		if (json_object_set_new_nocheck(values, event, value) < 0)
			return NULL;
	}
	if (!copy_member(row, last, "key") || !copy_member(row, last, "id") ||
	    !copy_member(row, last, "name") || !copy_member(row, last, "labels") ||
	    json_object_update(row, idle) < 0 || json_object_set(row, "values", values) < 0)
		return NULL;
	return TAKE_PTR(row);
}

static bool is_template(const json_t *idle)
{
	json_t *values = json_object_get(idle, "values");

	for (void *at = json_object_iter(values); at; at = json_object_iter_next(values, at))
		if (!json_is_object(json_object_iter_value(at)))
			return false;
	return json_is_object(values);
}

/* json_equal() takes 0.0 and -0.0 for the same. */
static bool is_same_template(const json_t *a, const json_t *b)
{
	AUTO_FREE char *one = json_dumps(a, JSON_COMPACT), *other = json_dumps(b, JSON_COMPACT);

	return one && other && strcmp(one, other) == 0;
}

static bool is_index(const json_t *number, size_t index)
{
	return json_is_integer(number) && json_integer_value(number) == (json_int_t)index;
}

/* Fills next->rows and next->sent. The rows that were sent lose their `index` and `new`. */
static int fill_rows(const struct client_rebuild *last, const json_t *sent, const json_t *removed,
                     struct client_rebuild *next)
{
	bool has_template = is_template(next->idle);
	bool same_template = has_template && last->idle && is_same_template(last->idle, next->idle);
	size_t old = 0, n_sent = 0, n_removed = 0;

	for (size_t index = 0;; index++) {
		json_t *row = json_array_get(sent, n_sent), *last_row;

		for (; old < json_array_size(last->rows) &&
		       is_index(json_array_get(removed, n_removed), old);
		     old++)
			n_removed++;
		last_row = json_array_get(last->rows, old);
		if (is_index(json_object_get(row, "index"), index)) {
			old += !json_is_true(json_object_get(row, "new"));
			json_object_del(row, "index");
			json_object_del(row, "new");
			json_incref(row);
			next->sent[index] = true;
			n_sent++;
		} else if (last_row && has_template) {
			row = same_template && !last->sent[old]
			              ? json_incref(last_row)
			              : make_idle_row(last_row, next->idle);
			old++;
		} else {
			break;
		}
		if (json_array_append_new(next->rows, row) < 0)
			return -ENOMEM;
	}
	return old == json_array_size(last->rows) && n_sent == json_array_size(sent) &&
	                       n_removed == json_array_size(removed)
	               ? 0
	               : -EBADMSG;
}

int client_rebuild_sample(struct client_rebuild *rebuild, json_t *sample)
{
	json_t *sent = json_object_get(sample, "rows");
	bool is_whole = !json_is_true(json_object_get(sample, "changedOnly"));
	AUTO_CLEAR(client_rebuild)
	next = {
		.rows = is_whole ? json_incref(sent) : json_array(),
		.idle = json_incref(json_object_get(sample, "idle")),
		.sent = calloc(json_array_size(rebuild->rows) + json_array_size(sent) + 1,
		               sizeof(bool)),
	};

	if (!json_is_array(sent) || (!is_whole && !rebuild->rows))
		return -EBADMSG;
	if (!next.rows || !next.sent)
		return -ENOMEM;
	if (is_whole) {
		memset(next.sent, true, json_array_size(sent));
	} else {
		int r = fill_rows(rebuild, sent, json_object_get(sample, "removed"), &next);

		if (r < 0)
			return r;
		json_object_del(sample, "changedOnly");
		json_object_del(sample, "removed");
		json_object_del(sample, "idle");
		if (json_object_set(sample, "rows", next.rows) < 0)
			return -ENOMEM;
	}
	next = TAKE(*rebuild, next);
	return 0;
}
