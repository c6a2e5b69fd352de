#include "set/sample_json_cache.h"

#include "base/array.h"

void json_cache_clear(struct json_cache *cache)
{
	buffer_clear(&cache->idle);
	buffer_clear(&cache->text);
	free(cache->rows);
	free(cache->next_rows);
	*cache = (struct json_cache){ 0 };
}

/* Returns whether they are as they were. */
static HOT bool keep_idle(struct json_cache *cache, const struct sample *sample)
{
	const struct layout *layout = sample->layout;
	const struct sample_row *idle = &sample->changed->idle;
	size_t size = layout->n_events + layout->n_metrics * sizeof(*idle->metrics);
	uint8_t now[size + 1];

	for (size_t i = 0; i < layout->n_events; i++)
		now[i] = idle->values[i].reason;
	if (layout->n_metrics > 0)
		memcpy(now + layout->n_events, idle->metrics, size - layout->n_events);
	if (cache->idle.size > 0 && memcmp(cache->idle.data, now, size) == 0)
		return true;
	buffer_reset(&cache->idle);
	buffer_add(&cache->idle, now, size);
	return false;
}

HOT bool json_cache_begin(struct json_cache *cache, const struct sample *sample)
{
	if (!sample->changed || sample->partial || sample->changed->count >= sample->n_rows ||
	    ARRAY_RESERVE(cache->next_rows, cache->next_capacity, sample->n_rows) < 0)
		return false;
	cache->is_usable =
	        keep_idle(cache, sample) && cache->seq > 0 && cache->seq + 1 == sample->seq;
	cache->seq = cache->n_listed = cache->n_passed = 0;
	return true;
}

HOT const char *json_cache_find(struct json_cache *cache, const struct sample *sample, size_t index,
                                size_t *ret_size)
{
	const struct sample_changes *changed = sample->changed;
	size_t start;

	if (!cache->is_usable)
		return NULL;
	if (cache->n_listed < changed->count && changed->indexes[cache->n_listed] == index) {
		cache->n_listed++;
		return NULL;
	}
	while (cache->n_passed < cache->n_rows &&
	       cache->rows[cache->n_passed].serial != sample->rows[index].serial)
		cache->n_passed++;
	if (cache->n_passed == cache->n_rows)
		return NULL;
	start = cache->n_passed > 0 ? cache->rows[cache->n_passed - 1].end : 0;
	*ret_size = cache->rows[cache->n_passed].end - start;
	return cache->text.data + start;
}

HOT void json_cache_end(struct json_cache *cache, const struct sample *sample, const char *text,
                        size_t size)
{
	buffer_reset(&cache->text);
	buffer_add(&cache->text, text, size);
	cache->next_rows = TAKE(cache->rows, cache->next_rows);
	cache->next_capacity = TAKE(cache->rows_capacity, cache->next_capacity);
	cache->n_rows = sample->n_rows;
	cache->seq = cache->text.failed ? 0 : sample->seq;
}
