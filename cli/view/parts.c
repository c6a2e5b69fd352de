#include "view/parts.h"

#include <errno.h>
#include <sys/param.h>

#include "set/row_title.h"
#include "target/container/container_path.h"

/* What a sentence needs besides its first name: " ~<0.1%, and 999 more". */
#define SENTENCE_TAIL_WIDTH 21
#define NAME_WIDTH_MIN 8

static int compare_parts(const void *left, const void *right, void *userdata)
{
	const struct subtotal *const *a = left, *const *b = right;
	enum subtotal_count count = *(const enum subtotal_count *)userdata;
	uint64_t first = subtotal_get(*a, count), second = subtotal_get(*b, count);

	return (first < second) - (first > second) ?: strverscmp((*a)->name, (*b)->name);
}

int parts_rank(struct parts *parts, const struct breakdown *breakdown, enum subtotal_count count,
               size_t max)
{
	size_t n = 0;

	parts_clear(parts);
	parts->sorted = calloc(breakdown->n_parts + 1, sizeof(*parts->sorted));
	if (!parts->sorted)
		return -ENOMEM;
	for (size_t i = 0; i < breakdown->n_parts; i++)
		if (subtotal_get(&breakdown->parts[i], count) > 0)
			parts->sorted[n++] = &breakdown->parts[i];
	qsort_r(parts->sorted, n, sizeof(*parts->sorted), compare_parts, &count);
	parts->estimated = count == SUBTOTAL_TOTAL ? breakdown->estimated : breakdown->sampled;
	parts->n_shown = MIN(n, max);
	parts->n_more = n - parts->n_shown;
	for (size_t i = 0; i < n; i++) {
		parts->sum += subtotal_get(parts->sorted[i], count);
		parts->rest += i < max ? 0 : subtotal_get(parts->sorted[i], count);
	}
	return 0;
}

void parts_clear(struct parts *parts)
{
	free(parts->sorted);
	*parts = (struct parts){ 0 };
}

struct human parts_share(const struct parts *parts, uint64_t amount)
{
	double percent = 100 * (double)amount / (double)MAX(parts->sum, 1);
	const char *mark = parts->estimated ? "~" : "";

	if (percent < 0.1)
		return human_printf("%s<0.1%%", mark);
	if (percent >= 99.5 && amount < parts->sum)
		return human_printf("%s>99%%", mark);
	return human_printf("%s%.*f%%", mark, percent < 9.95, percent);
}

struct human parts_more(const struct parts *parts)
{
	return human_printf("and %zu more", parts->n_more);
}

/* Whether it is the path of a cgroup that systemd or a container runtime has made. */
static bool is_managed_cgroup(const char *name)
{
	const char *slash = strchr(name, '/'), *slice = strstr(name, ".slice/");
	struct container_path parsed;

	if (!slash || slash == name)
		return false;
	return (slice && slice < slash) || container_path_parse(name, &parsed);
}

size_t parts_add_name(struct buffer *out, const char *name, const struct titles *rows, size_t width)
{
	bool is_path = strchr(name, '/');
	const char *title = rows && is_path ? titles_find(rows, name) : NULL;
	AUTO_CLEAR(buffer) shortened = { 0 };

	if (!title && is_managed_cgroup(name)) {
		row_title_add_cgroup(&shortened, name, (const char *[LABEL_COUNT]){ 0 });
		title = buffer_string(&shortened);
	}
	if (title)
		return display_add_cut(out, title, width, CUT_MIDDLE);
	return display_add_cut(out, *name ? name : "\"\"", width, is_path ? CUT_START : CUT_END);
}

void parts_add_sentence(struct buffer *out, const struct breakdown *breakdown,
                        const struct titles *rows, size_t max, size_t width)
{
	size_t name_width = MAX(width, SENTENCE_TAIL_WIDTH + NAME_WIDTH_MIN) - SENTENCE_TAIL_WIDTH;
	AUTO_CLEAR(parts) parts = { 0 };
	size_t used = 0, i = 0;

	out->failed |= parts_rank(&parts, breakdown, SUBTOTAL_DELTA, max) < 0;
	for (; i < parts.n_shown; i++) {
		struct human share = parts_share(&parts, parts.sorted[i]->delta);
		bool last = i + 1 == parts.n_shown + parts.n_more;
		size_t before = out->size;

		buffer_add_string(out, i > 0 ? ", " : "");
		used += parts_add_name(out, parts.sorted[i]->name, rows,
		                       MIN(name_width, PART_NAME_WIDTH));
		buffer_printf(out, " %s", share.text);
		used += (i > 0 ? 2 : 0) + 1 + strlen(share.text);
		if (i > 0 && used + (last ? 0 : strlen(", and 999 more")) > width) {
			out->size = before;
			break;
		}
	}
	parts.n_more += parts.n_shown - i;
	if (i > 0 && parts.n_more > 0)
		buffer_printf(out, ", %s", parts_more(&parts).text);
}
