#include <endian.h>
#include <errno.h>

#include "history/block/format.h"
#include "history/block/layout.h"
#include "history/block/model.h"
#include "history/block/table.h"

struct column_reader {
	const unsigned char *symbols;
	struct predictor predictor;
	struct model model;
	uint32_t index;
};

/* NULL if the stream is too short. */
static const char *take(struct snapshot *in, uint64_t size)
{
	if (size > in->size)
		return NULL;
	in->size -= size;
	return TAKE(in->data, in->data + size);
}

static struct model get_model(struct snapshot *heads, size_t n_before)
{
	struct model model;

	model.precision = (uint8_t)block_get_at_most(heads, MODEL_PRECISION_MAX);
	model.smoothing = (uint8_t)block_get_at_most(heads, MODEL_SMOOTHING_MAX);
	model.leader = (uint8_t)block_get_at_most(heads, MIN(n_before, UINT8_MAX));
	model.weight = (uint8_t)block_get_at_most(heads, model.leader ? MODEL_WEIGHT_MAX : 0);
	return model;
}

/* Looks ahead, so that idle rows take no memory for models. */
static size_t count_varying(struct snapshot heads, size_t n_columns)
{
	size_t n_varying = 0;

	for (size_t i = 0; i < n_columns; i++) {
		uint64_t kind = block_get_at_most(&heads, COLUMN_NOISY);

		if (kind == COLUMN_CONSTANT)
			snapshot_get_varint(&heads);
		else if (kind != COLUMN_ZERO)
			get_model(&heads, n_varying++);
	}
	return n_varying;
}

int table_reader_open(struct table_reader *reader, struct snapshot streams[STREAM_COUNT],
                      size_t n_columns, size_t n_lines, struct arena *arena)
{
	struct snapshot *heads = &streams[STREAM_HEADS];
	uint64_t n_bytes;

	*reader = (struct table_reader){ 0 };
	if (n_lines == 0)
		return 0;
	reader->line = arena_new(arena, n_columns, sizeof(*reader->line));
	reader->varying =
	        arena_new(arena, count_varying(*heads, n_columns), sizeof(*reader->varying));
	if (arena->failed)
		return -ENOMEM;
	for (uint32_t i = 0; i < n_columns; i++) {
		uint64_t kind = block_get_at_most(heads, COLUMN_NOISY);
		const char *symbols;

		if (kind == COLUMN_CONSTANT)
			reader->line[i] = snapshot_get_varint(heads);
		if (kind < COLUMN_QUIET)
			continue;
		symbols =
		        take(&streams[kind == COLUMN_QUIET ? STREAM_QUIET : STREAM_NOISY], n_lines);
		if (!symbols)
			return -EBADMSG;
		reader->varying[reader->n_varying] = (struct column_reader){
			.symbols = (const unsigned char *)symbols,
			.model = get_model(heads, reader->n_varying),
			.index = i,
		};
		reader->n_varying++;
	}
	n_bytes = snapshot_get_varint(heads);
	reader->bits = take(&streams[STREAM_BITS], n_bytes);
	reader->n_bits = n_bytes * 8;
	return heads->failed || !reader->bits ? -EBADMSG : 0;
}

/* At most 63. It may read into STREAM_PADDING. */
static inline uint64_t get_bits(const char *bits, size_t *position, unsigned count)
{
	const char *bytes = bits + *position / 8;
	unsigned skipped = *position % 8;
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	word = le64toh(word) >> skipped;
	if (skipped + count > 64)
		word |= (uint64_t)(unsigned char)bytes[8] << (64 - skipped);
	*position += count;
	return word & ((UINT64_C(1) << count) - 1);
}

/* Of a symbol that is not SYMBOL_ZERO. Returns 0 if there is no such number. */
static inline uint64_t get_number(const struct column_reader *column, unsigned symbol,
                                  const char *bits, size_t *position)
{
	struct model model = column->model;
	uint64_t class, high = 1, n_low;

	if (symbol == SYMBOL_ESCAPE) {
		n_low = get_bits(bits, position, EXPONENT_BITS);
	} else {
		class = block_add_difference(
		        predict_class(&column->predictor, model,
		                      (column - model.leader)->predictor.deviation),
		        symbol - SYMBOL_PREDICTED);
		n_low = MAX(class >> model.precision, 1) - 1;
		if (n_low > 63U - model.precision)
			return 0;
		high = class - (n_low << model.precision);
	}
	return high << n_low | get_bits(bits, position, (unsigned)n_low);
}

bool table_reader_next(struct table_reader *reader)
{
	size_t line = reader->n_read++, position = reader->n_bits_read;

	for (size_t i = 0; i < reader->n_varying; i++) {
		struct column_reader *column = &reader->varying[i];
		unsigned symbol = column->symbols[line];
		uint64_t number = 0;

		if (symbol != SYMBOL_ZERO) {
			number = get_number(column, symbol, reader->bits, &position);
			if (number == 0 || position > reader->n_bits)
				return false;
		}
		predictor_update(&column->predictor, column->model, number);
		reader->line[column->index] = number;
	}
	reader->n_bits_read = position;
	return true;
}
