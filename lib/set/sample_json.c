#include "set/sample_json.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "base/number.h"

/*
 * The most that a value or a metric takes besides its name, and a row or sample besides its
 * strings.
 */
#define VALUE_ROOM 224
#define FRAME_ROOM 256
/* What a summary adds to each of those. */
#define SUMMARY_ROOM 256
/* A label's name and punctuation. */
#define LABEL_ROOM 32
/* The most and the least that a part takes besides its name, or a bucket with its bound. */
#define SUBTOTAL_ROOM 88
#define SUBTOTAL_LEAST 24
/* What a byte of a string can become. */
#define ESCAPE_ROOM 6

/* Names are copied in whole blocks, which is one move where memcpy() would be a call. */
#define BLOCK 32

#define PUT(out, literal) ((char *)mempcpy((out), (literal), sizeof(literal) - 1))

/* C1 controls are legal in JSON, but the text may end up on a terminal. */
static HOT char *put_string(char *out, const char *string)
{
	*out++ = '"';
	for (const unsigned char *p = (const unsigned char *)string; *p; p++) {
		if (*p == 0xc2 && p[1] >= 0x80 && p[1] < 0xa0) {
			out += sprintf(out, "\\u%04x", *++p);
		} else if (*p < 0x20 || *p == 0x7f) {
			out += sprintf(out, "\\u%04x", *p);
		} else {
			if (*p == '"' || *p == '\\')
				*out++ = '\\';
			*out++ = (char)*p;
		}
	}
	*out++ = '"';
	return out;
}

void sample_encoder_clear(struct sample_encoder *encoder)
{
	layout_unref(encoder->layout);
	buffer_clear(&encoder->names);
	free(encoder->offsets);
	json_cache_clear(&encoder->cache);
	*encoder = (struct sample_encoder){ 0 };
}

static bool learn_names(struct sample_encoder *encoder, struct layout *layout)
{
	size_t count = layout->n_events + layout->n_metrics;
	struct buffer *names = &encoder->names;

	sample_encoder_clear(encoder);
	encoder->offsets = calloc(count + 1, sizeof(*encoder->offsets));
	if (!encoder->offsets)
		return false;
	for (size_t i = 0; i < count; i++) {
		const char *name = i < layout->n_events
		                           ? layout->events[i].name
		                           : layout->metrics[i - layout->n_events].name;
		char *out = buffer_reserve(names, strlen(name) * ESCAPE_ROOM + 3 + BLOCK);

		if (!out)
			return false;
		out = PUT(put_string(out, name), ":");
		memset(out, 0, BLOCK);
		encoder->offsets[i + 1] = names->size = (size_t)(out - names->data);
	}
	encoder->layout = layout_ref(layout);
	return true;
}

static HOT char *put_name(char *out, const struct sample_encoder *encoder, size_t index)
{
	const char *name = encoder->names.data + encoder->offsets[index];
	size_t length = encoder->offsets[index + 1] - encoder->offsets[index];

	for (size_t at = 0; at < length; at += BLOCK)
		memcpy(out + at, name + at, BLOCK);
	return out + length;
}

static char *put_share(char *out, float share)
{
	uint64_t millionths = (uint64_t)lrintf(share * 1e6f);

	/* Written behind a 1, which keeps its leading zeros, and is then made the point. */
	millionths = millionths < 1 ? 1 : millionths > 999999 ? 999999 : millionths;
	number_write(out + 1, 1000000 + millionths);
	return PUT(out, "0.") + 6;
}

/*
 * Each member is written with a comma behind it; this turns the last one into the closing bracket.
 */
static char *close_with(char *out, char bracket)
{
	out -= out[-1] == ',';
	*out++ = bracket;
	*out++ = ',';
	return out;
}

static char *put_subtotals(char *out, const struct subtotal *list, size_t count, bool are_parts,
                           bool all)
{
	bool any = false;

	for (const struct subtotal *one = list; one < list + count; one++) {
		if (one->delta == 0 && !all)
			continue;
		if (!TAKE(any, true))
			out = are_parts ? PUT(out, "\"parts\":{") : PUT(out, "\"buckets\":{");
		out = are_parts ? put_string(out, one->name)
		                : PUT(number_write(PUT(out, "\""), one->bound), "\"");
		out = number_write(PUT(out, ":{\"delta\":"), one->delta);
		out = PUT(number_write(PUT(out, ",\"total\":"), one->total), "},");
	}
	return any ? close_with(out, '}') : out;
}

/* The marks are of the parts that are shown. */
static char *put_parts(char *out, const struct breakdown *breakdown, bool all)
{
	char *end = put_subtotals(out, breakdown->parts, breakdown->n_parts, true, all);

	if (end > out && breakdown->sampled)
		end = PUT(end, "\"partsSampled\":true,");
	if (end > out && breakdown->estimated)
		end = PUT(end, "\"partsEstimated\":true,");
	return end;
}

static char *put_peak_time(char *out, uint64_t time_usec, bool estimated)
{
	out = number_write(PUT(out, ",\"timeUsec\":"), time_usec);
	return estimated ? PUT(out, ",\"estimated\":true},") : PUT(out, "},");
}

static char *put_value_summary(char *out, const struct sample *sample,
                               const struct value_summary *summary)
{
	if (summary->peak_delta > 0) {
		out = number_write(PUT(out, "\"peak\":{\"delta\":"), summary->peak_delta);
		out = number_write(PUT(out, ",\"durationUsec\":"), summary->peak_duration_usec);
		out = put_peak_time(out, summary->peak_time_usec, summary->peak_estimated);
	}
	if (summary->counted_usec != sample->duration_usec)
		out = PUT(number_write(PUT(out, "\"countedUsec\":"), summary->counted_usec), ",");
	/* A total that fell has gained nothing. */
	if (summary->late_delta > 0 && summary->late_delta <= TOTAL_MASK / 2)
		out = PUT(number_write(PUT(out, "\"lateDelta\":"), summary->late_delta), ",");
	if (summary->largest_time_usec > 0)
		out = PUT(
		        number_write(PUT(out, "\"largestTimeUsec\":"), summary->largest_time_usec),
		        ",");
	return out;
}

static char *put_value(char *out, const struct sample *sample, const struct sample_row *row,
                       size_t event)
{
	const struct value *value = &row->values[event];
	const struct breakdown *breakdown = value->breakdown;
	bool all = sample->partial;

	*out++ = '{';
	if (!value->reason)
		out = PUT(number_write(PUT(out, "\"delta\":"), value->delta), ",");
	if (value->has_total)
		out = PUT(number_write(PUT(out, "\"total\":"), value->total), ",");
	if (!value->reason && value->coverage < 1)
		out = PUT(put_share(PUT(out, "\"coverage\":"), value->coverage), ",");
	if (value->has_total && value->estimated)
		out = PUT(out, "\"estimated\":true,");
	if (value->incomplete)
		out = PUT(out, "\"incomplete\":true,");
	if (value->reason)
		out = PUT(put_string(PUT(out, "\"reason\":"), reason_name(value->reason)), ",");
	if (breakdown && breakdown->n_parts > 0)
		out = put_parts(out, breakdown, all);
	if (breakdown && breakdown->n_buckets > 0)
		out = put_subtotals(out, breakdown->buckets, breakdown->n_buckets, false, all);
	if (row->summary && !value->reason)
		out = put_value_summary(out, sample, &row->summary->values[event]);
	return close_with(out, '}');
}

static char *put_metrics(char *out, const struct sample_encoder *encoder, const double *metrics)
{
	const struct layout *layout = encoder->layout;

	out = PUT(out, "\"metrics\":{");
	for (size_t i = 0; i < layout->n_metrics; i++) {
		if (!isfinite(metrics[i]))
			continue;
		out = put_name(out, encoder, layout->n_events + i);
		out += sprintf(out, "%.15g,", metrics[i]);
	}
	return close_with(out, '}');
}

static char *put_row_summary(char *out, const struct sample_encoder *encoder,
                             const struct sample *sample, const struct row_summary *summary)
{
	const struct layout *layout = encoder->layout;

	/* Times and durations are from two clocks, and so agree only roughly. */
	if (summary->since_usec > sample_since_usec(sample) + layout->interval_usec / 2)
		out = PUT(number_write(PUT(out, "\"sinceUsec\":"), summary->since_usec), ",");
	if (summary->until_usec != sample->time_usec)
		out = PUT(number_write(PUT(out, "\"untilUsec\":"), summary->until_usec), ",");
	if (layout->n_metrics == 0)
		return out;
	out = PUT(out, "\"metricPeaks\":{");
	for (size_t i = 0; i < layout->n_metrics; i++) {
		const struct metric_summary *metric = &summary->metrics[i];

		if (!isfinite(metric->peak))
			continue;
		out = put_name(out, encoder, layout->n_events + i);
		out += sprintf(out, "{\"value\":%.15g", metric->peak);
		out = put_peak_time(out, metric->peak_time_usec, metric->peak_estimated);
	}
	return close_with(out, '}');
}

static HOT char *put_labels(char *out, const struct sample_row *row)
{
	bool any = false;

	for (enum label label = 0; label < LABEL_COUNT; label++) {
		if (!row->labels[label])
			continue;
		out = TAKE(any, true) ? PUT(out, ",") : PUT(out, ",\"labels\":{");
		out = put_string(PUT(put_string(out, label_name(label)), ":"), row->labels[label]);
	}
	return any ? PUT(out, "}") : out;
}

/* The most that the row's key, name and labels can take. */
static HOT size_t text_room(const struct sample_row *row)
{
	size_t room = (strlen(row->key) + (row->name ? strlen(row->name) : 0)) * ESCAPE_ROOM;

	for (enum label label = 0; label < LABEL_COUNT; label++)
		if (row->labels[label])
			room += LABEL_ROOM + strlen(row->labels[label]) * ESCAPE_ROOM;
	return room;
}

/* Bounds on what the parts and buckets of a row take. */
struct extent {
	size_t least, most;
};

static void add_subtotal(struct extent *extent, const char *name)
{
	size_t length = 0, escapes = 0;

	for (const unsigned char *p = (const unsigned char *)name; *p; p++, length++)
		escapes += *p < 0x20 || *p == 0x7f || *p == 0xc2 || *p == '"' || *p == '\\';
	extent->least += SUBTOTAL_LEAST + length;
	extent->most += SUBTOTAL_ROOM + length + escapes * ESCAPE_ROOM;
}

static HOT struct extent breakdown_extent(const struct sample *sample, const struct sample_row *row)
{
	struct extent extent = { 0 };

	for (size_t i = 0; i < sample->layout->n_events; i++) {
		const struct breakdown *breakdown = row->values[i].breakdown;

		for (size_t j = 0; breakdown && j < breakdown->n_parts; j++)
			if (breakdown->parts[j].delta > 0 || sample->partial)
				add_subtotal(&extent, breakdown->parts[j].name);
		for (size_t j = 0; breakdown && j < breakdown->n_buckets; j++)
			if (breakdown->buckets[j].delta > 0 || sample->partial)
				add_subtotal(&extent, "");
	}
	return extent;
}

/* A row from its values on. */
static HOT char *put_counts(char *out, const struct sample_encoder *encoder,
                            const struct sample *sample, const struct sample_row *row)
{
	out = PUT(out, "\"values\":{");
	for (size_t i = 0; i < encoder->layout->n_events; i++)
		out = put_value(put_name(out, encoder, i), sample, row, i);
	out = close_with(out, '}');
	if (encoder->layout->n_metrics > 0)
		out = put_metrics(out, encoder, row->metrics);
	if (row->summary)
		out = put_row_summary(out, encoder, sample, row->summary);
	if (row->gone)
		out = PUT(out, "\"gone\":true,");
	return close_with(out, '}');
}

/* The caller has opened the object. */
static HOT char *put_row(char *out, const struct sample_encoder *encoder,
                         const struct sample *sample, const struct sample_row *row)
{
	out = put_string(PUT(out, "\"key\":"), row->key);
	if (row->id)
		out = number_write(PUT(out, ",\"id\":"), row->id);
	if (row->name)
		out = put_string(PUT(out, ",\"name\":"), row->name);
	return put_counts(PUT(put_labels(out, row), ","), encoder, sample, row);
}

/* If rows did not fit into the message, what they counted is nowhere. */
static HOT char *put_remainder(char *out, const struct sample_encoder *encoder,
                               const struct sample *sample, bool lacks_rows)
{
	struct sample_row row = sample->rows[sample->n_rows];
	struct value values[sample->layout->n_events + 1];

	for (size_t i = 0; lacks_rows && i < sample->layout->n_events; i++) {
		values[i] = row.values[i];
		if (!values[i].reason)
			values[i].incomplete = values[i].estimated = true;
	}
	if (lacks_rows)
		row.values = values;
	return put_row(PUT(out, "\"remainder\":{"), encoder, sample, &row);
}

static char *put_head(char *out, const struct sample *sample)
{
	out = put_string(PUT(out, "{\"set\":"), sample->layout->set);
	out = put_string(PUT(out, ",\"epoch\":"), sample->layout->epoch);
	out = number_write(PUT(out, ",\"generation\":"), sample->layout->generation);
	if (sample->first_seq != sample->seq)
		out = number_write(PUT(out, ",\"firstSeq\":"), sample->first_seq);
	out = number_write(PUT(out, ",\"seq\":"), sample->seq);
	out = number_write(PUT(out, ",\"timeUsec\":"), sample->time_usec);
	out = number_write(PUT(out, ",\"durationUsec\":"), sample->duration_usec);
	if (sample->partial)
		out = PUT(out, ",\"partial\":true");
	if (sample->is_summary)
		out = PUT(out, ",\"summary\":true");
	if (sample->clock_step_usec != 0)
		out += sprintf(out, ",\"clockStepUsec\":%" PRId64, sample->clock_step_usec);
	if (sample->has_targets)
		out = number_write(PUT(out, ",\"targets\":"), sample->targets);
	return PUT(out, ",");
}

/* What a row can take besides its texts, parts and buckets. */
static size_t get_row_room(const struct sample_encoder *encoder, const struct sample *sample)
{
	size_t n_columns = sample->layout->n_events + sample->layout->n_metrics;
	size_t room = 2 * FRAME_ROOM + encoder->names.size + n_columns * VALUE_ROOM;

	if (sample->is_summary)
		room += encoder->names.size + (n_columns + 1) * SUMMARY_ROOM;
	return room;
}

/* 0 if the remainder is left out: its parts must not crowd out the rows. */
static size_t get_remainder_room(const struct sample *sample, size_t row_room, size_t max_bytes)
{
	size_t room;

	if (!sample->has_remainder)
		return 0;
	room = row_room + breakdown_extent(sample, &sample->rows[sample->n_rows]).most;
	return room > max_bytes / 2 ? 0 : room;
}

static HOT bool add_head(struct sample_encoder *encoder, const struct sample *sample,
                         struct buffer *out)
{
	struct layout *layout = sample->layout;
	char *end;

	if (encoder->layout != layout && !learn_names(encoder, layout)) {
		out->failed = true;
		return false;
	}
	end = buffer_reserve(out,
	                     2 * FRAME_ROOM + (strlen(layout->set) + EPOCH_SIZE) * ESCAPE_ROOM);
	if (end)
		out->size = (size_t)(put_head(end, sample) - out->data);
	return end;
}

/* All from the end of `rows` on. n_cut rows did not fit. */
static HOT void add_tail(const struct sample_encoder *encoder, const struct sample *sample,
                         size_t remainder_room, size_t n_cut, struct buffer *out)
{
	size_t omitted = sample->omitted_rows + n_cut;
	char *end = buffer_reserve(out, remainder_room + FRAME_ROOM);

	if (!end)
		return;
	end = close_with(end, ']');
	if (remainder_room > 0)
		end = put_remainder(end, encoder, sample, n_cut > 0);
	if (omitted > 0)
		end = PUT(number_write(PUT(end, "\"omittedRows\":"), omitted), ",");
	if (sample->incomplete)
		end = PUT(end, "\"incomplete\":true,");
	out->size = (size_t)(close_with(end, '}') - 1 - out->data);
}

/* Returns how many fit before out->size has reached max_size. */
static HOT size_t add_rows(struct sample_encoder *encoder, const struct sample *sample,
                           size_t row_room, size_t max_size, struct buffer *out)
{
	struct json_cache *cache =
	        json_cache_begin(&encoder->cache, sample) ? &encoder->cache : NULL;
	size_t start = out->size, n_rows = 0;

	for (size_t i = 0; i < sample->n_rows; i++) {
		const struct sample_row *row = &sample->rows[i];
		size_t size = 0;
		const char *text = cache ? json_cache_find(cache, sample, i, &size) : NULL;
		struct extent extent = text ? (struct extent){ 0 } : breakdown_extent(sample, row);
		char *end;

		if (extent.least > 0 && out->size + extent.least > max_size)
			continue;
		end = buffer_reserve(out, text ? size : row_room + text_room(row) + extent.most);
		if (!end)
			return 0;
		end = text ? mempcpy(end, text, size)
		           : put_row(PUT(end, "{"), encoder, sample, row);
		if ((size_t)(end - out->data) + FRAME_ROOM <= max_size) {
			out->size = (size_t)(end - out->data);
			n_rows++;
		} else if (extent.least == 0) {
			/* Only parts make one row much larger than the next. */
			break;
		}
		if (cache)
			json_cache_note(cache, sample, i, out->size - start);
	}
	if (cache && n_rows == sample->n_rows)
		json_cache_end(cache, sample, out->data + start, out->size - start);
	return n_rows;
}

HOT bool sample_encode(struct sample_encoder *encoder, const struct sample *sample,
                       size_t max_bytes, struct buffer *out)
{
	size_t start = out->size, n_rows, row_room, remainder_room;

	if (!add_head(encoder, sample, out))
		return false;
	buffer_add_string(out, "\"rows\":[");
	row_room = get_row_room(encoder, sample);
	remainder_room = get_remainder_room(sample, row_room, max_bytes);
	n_rows = add_rows(encoder, sample, row_room,
	                  start + MIN(max_bytes - remainder_room, SIZE_MAX - start), out);
	if (out->failed)
		return false;
	add_tail(encoder, sample, remainder_room, sample->n_rows - n_rows, out);
	return n_rows == sample->n_rows;
}

/* The members that an idle row does not take from its last appearance. */
static HOT char *put_idle(char *out, const struct sample_encoder *encoder,
                          const struct sample *sample, const struct sample_row *idle)
{
	size_t n_events = encoder->layout->n_events;
	struct value values[n_events + 1];
	const struct sample_row row = { .values = values,
		                        .metrics = idle->metrics,
		                        .summary = idle->summary };

	for (size_t i = 0; i < n_events; i++)
		values[i] = (struct value){ .coverage = 1, .reason = idle->values[i].reason };
	return put_counts(PUT(out, "\"idle\":{"), encoder, sample, &row);
}

static HOT void add_diff_head(const struct sample_encoder *encoder, const struct sample *sample,
                              const struct sample_diff *diff, size_t row_room, struct buffer *out)
{
	char *end = buffer_reserve(out, row_room + diff->n_removed * (NUMBER_MAX_DIGITS + 1));

	if (!end)
		return;
	end = PUT(end, "\"changedOnly\":true,");
	if (diff->n_removed > 0) {
		end = PUT(end, "\"removed\":[");
		for (size_t i = 0; i < diff->n_removed; i++)
			end = PUT(number_write(end, diff->removed[i]), ",");
		end = close_with(end, ']');
	}
	if (diff->idle)
		end = put_idle(end, encoder, sample, diff->idle);
	out->size = (size_t)(PUT(end, "\"rows\":[") - out->data);
}

HOT bool sample_encode_diff(struct sample_encoder *encoder, const struct sample *sample,
                            const struct sample_diff *diff, size_t max_bytes, struct buffer *out)
{
	size_t start = out->size, n_rows = 0, row_room, remainder_room;

	if (!add_head(encoder, sample, out))
		return false;
	row_room = get_row_room(encoder, sample);
	remainder_room = get_remainder_room(sample, row_room, max_bytes);
	max_bytes -= remainder_room;
	add_diff_head(encoder, sample, diff, row_room, out);
	for (; n_rows < diff->n_rows; n_rows++) {
		const struct diff_row *entry = &diff->rows[n_rows];
		const struct sample_row *row = &sample->rows[entry->index];
		struct extent extent = breakdown_extent(sample, row);
		char *end;

		if (out->size - start + extent.least > max_bytes)
			break;
		end = buffer_reserve(out, row_room + text_room(row) + extent.most);
		if (!end)
			return false;
		end = number_write(PUT(end, "{\"index\":"), entry->index);
		end = entry->is_new ? PUT(end, ",\"new\":true,") : PUT(end, ",");
		out->size = (size_t)(put_row(end, encoder, sample, row) - out->data);
	}
	if (n_rows < diff->n_rows || out->size - start + FRAME_ROOM > max_bytes) {
		out->size = start;
		return false;
	}
	add_tail(encoder, sample, remainder_room, 0, out);
	return true;
}
