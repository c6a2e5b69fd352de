/*
 * The one JSON writer that is not jansson: it runs on every tick, and allocates nothing once warm.
 */
#pragma once

#include "base/buffer.h"
#include "set/sample_diff.h"
#include "set/sample_json_cache.h"

/* Start from { 0 }. It remembers the quoted names of the last layout, and the rows of its last
 * tick. */
struct sample_encoder {
	struct layout *layout;
	struct buffer names;
	size_t *offsets;
	struct json_cache cache;
};

void sample_encoder_clear(struct sample_encoder *encoder);

/*
 * Appends the sample as one object; check out->failed. Rows that would take it past max_bytes are
 * left out, and added to omittedRows. Only a partial sample has the parts and buckets whose delta
 * is 0. Returns whether it has all rows.
 */
bool sample_encode(struct sample_encoder *encoder, const struct sample *sample, size_t max_bytes,
                   struct buffer *out);

/*
 * The same for `changedOnly`: it has only the rows in the diff. Returns false, with nothing
 * appended, if those do not all fit. Check out->failed first.
 */
bool sample_encode_diff(struct sample_encoder *encoder, const struct sample *sample,
                        const struct sample_diff *diff, size_t max_bytes, struct buffer *out);
