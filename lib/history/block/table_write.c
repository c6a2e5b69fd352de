#include <endian.h>

#include "history/block/format.h"
#include "history/block/model.h"
#include "history/block/table.h"

/* A column's leader is looked for among so many before it. */
#define LEADER_REACH 6

/* A model is chosen by this many of a column's numbers that are not 0. */
#define TRIAL_NUMBERS 128

struct column_writer {
	const uint64_t *numbers;
	struct model model;
	struct predictor predictor;
	/* Where its symbols go. */
	enum stream stream;
	size_t offset;
};

struct bit_writer {
	struct buffer *out;
	uint64_t pending;
	unsigned n_pending;
};

void table_add_line(struct table *table, const uint64_t *line, size_t n_columns)
{
	table->n_lines++;
	for (size_t i = 0; i < n_columns; i++) {
		if (line[i] == 0) {
			table->n_zeros++;
			continue;
		}
		snapshot_put_varint(&table->numbers, TAKE(table->n_zeros, 0));
		snapshot_put_varint(&table->numbers, line[i]);
	}
}

void table_output_clear(struct table_output *output)
{
	for (enum stream i = 0; i < STREAM_COUNT; i++)
		buffer_clear(&output->streams[i]);
	buffer_clear(&output->scratch);
}

/* Of a number above 0. */
static inline unsigned symbol_of(uint64_t number, uint64_t predicted_class, unsigned precision)
{
	uint64_t difference = block_difference(class_of(number, precision), predicted_class);

	return difference <= UINT8_MAX - SYMBOL_PREDICTED ? SYMBOL_PREDICTED + (unsigned)difference
	                                                  : SYMBOL_ESCAPE;
}

/*
 * About what a number will take, in 256ths of a bit. Symbols are spread like Student's t, since
 * counts have bursts.
 */
static inline uint64_t cost_of(uint64_t number, unsigned symbol, unsigned precision)
{
	uint64_t distance = (symbol - SYMBOL_PREDICTED + 1) / 2;

	if (symbol == SYMBOL_ESCAPE)
		return (uint64_t)(8 + EXPONENT_BITS + exponent_of(number)) << 8;
	return (uint64_t)(log_of(12 + distance * distance) >> (LOG_FRACTION_BITS - 8)) * 2 - 1210 +
	       (n_low_bits(number, precision) << 8);
}

/* A search for one column's model. */
struct trial {
	const uint64_t *numbers;
	size_t n_lines;
	/* Those of the columns that may lead it, the nearest at index 1. */
	const int64_t *deviations[LEADER_REACH + 1];
	struct model best;
	uint64_t best_cost;
};

/* Returns whether it is the best so far. */
static bool try_model(struct trial *trial, struct model model)
{
	const int64_t *leader = trial->deviations[model.leader];
	struct predictor predictor = { 0 };
	uint64_t cost = 0;

	for (size_t i = 0, n = 0; i < trial->n_lines && n < TRIAL_NUMBERS; i++) {
		uint64_t number = trial->numbers[i], predicted;

		if (number == 0)
			continue;
		predicted = predict_class(&predictor, model, leader ? leader[i] : 0);
		cost += cost_of(number, symbol_of(number, predicted, model.precision),
		                model.precision);
		predictor_update(&predictor, model, number);
		n++;
	}
	if (cost >= trial->best_cost)
		return false;
	trial->best = model;
	trial->best_cost = cost;
	return true;
}

/* Moves one member of the best model up, or else down, for as long as that is better. */
static void climb(struct trial *trial, size_t member_offset, int most)
{
	for (int step = 1; step >= -1; step -= 2) {
		struct model model = trial->best;
		uint8_t *member = (uint8_t *)&model + member_offset, start = *member;

		do
			*member = (uint8_t)(*member + step);
		while (*member <= most && try_model(trial, model));
		if (*member != (uint8_t)(start + step))
			return;
	}
}

static void choose_model(struct trial *trial, bool quick)
{
	try_model(trial, (struct model){ .precision = 2, .smoothing = 2 });
	climb(trial, offsetof(struct model, precision), MODEL_PRECISION_MAX);
	if (quick)
		return;
	climb(trial, offsetof(struct model, smoothing), MODEL_SMOOTHING_MAX);
	for (uint8_t leader = 1; leader <= LEADER_REACH && trial->deviations[leader]; leader++)
		try_model(trial, (struct model){ trial->best.precision, trial->best.smoothing,
		                                 leader, 3 });
	if (trial->best.leader) {
		climb(trial, offsetof(struct model, weight), MODEL_WEIGHT_MAX);
		climb(trial, offsetof(struct model, smoothing), MODEL_SMOOTHING_MAX);
	}
	climb(trial, offsetof(struct model, precision), MODEL_PRECISION_MAX);
}

static enum column_kind kind_of(const uint64_t *numbers, size_t n_lines)
{
	size_t n_changes = 0;

	for (size_t i = 1; i < n_lines; i++)
		n_changes += numbers[i] != numbers[i - 1];
	if (n_changes == 0)
		return numbers[0] == 0 ? COLUMN_ZERO : COLUMN_CONSTANT;
	return n_changes < n_lines / 2 ? COLUMN_QUIET : COLUMN_NOISY;
}

/* Gives it a model and room for its symbols. `deviations` is a ring of the last columns'. */
static void start_column(struct column_writer *columns, size_t index, size_t n_lines,
                         int64_t *deviations, struct table_output *output)
{
	struct column_writer *column = &columns[index];
	struct trial trial = { column->numbers, n_lines, .best_cost = UINT64_MAX };
	struct buffer *symbols = &output->streams[column->stream];
	struct buffer *heads = &output->streams[STREAM_HEADS];
	struct predictor predictor = { 0 };

	for (size_t back = 1; back <= MIN(index, LEADER_REACH); back++)
		trial.deviations[back] = deviations + (index - back) % LEADER_REACH * n_lines;
	choose_model(&trial, output->quick);
	column->model = trial.best;
	for (size_t i = 0; !output->quick && i < n_lines; i++) {
		predictor_update(&predictor, column->model, column->numbers[i]);
		deviations[index % LEADER_REACH * n_lines + i] = predictor.deviation;
	}

	snapshot_put_varint(heads, column->model.precision);
	snapshot_put_varint(heads, column->model.smoothing);
	snapshot_put_varint(heads, column->model.leader);
	snapshot_put_varint(heads, column->model.weight);
	column->offset = symbols->size;
	if (buffer_reserve(symbols, n_lines))
		symbols->size += n_lines;
}

/* The lowest `count` bits of the number, which is at most 63. */
static inline void put_bits(struct bit_writer *writer, uint64_t number, unsigned count)
{
	uint64_t bits = number & ((UINT64_C(1) << count) - 1);

	writer->pending |= bits << writer->n_pending;
	writer->n_pending += count;
	if (writer->n_pending >= 64) {
		uint64_t word = htole64(writer->pending);

		buffer_add(writer->out, &word, sizeof(word));
		writer->n_pending -= 64;
		writer->pending = bits >> (count - writer->n_pending);
	}
}

static inline unsigned put_number(struct column_writer *column, uint64_t number,
                                  struct bit_writer *bits)
{
	struct model model = column->model;
	unsigned symbol = SYMBOL_ZERO;

	if (number > 0) {
		uint64_t predicted = predict_class(&column->predictor, model,
		                                   (column - model.leader)->predictor.deviation);

		symbol = symbol_of(number, predicted, model.precision);
		if (symbol == SYMBOL_ESCAPE)
			put_bits(bits, exponent_of(number), EXPONENT_BITS);
		put_bits(bits, number,
		         n_low_bits(number, symbol == SYMBOL_ESCAPE ? 0 : model.precision));
	}
	predictor_update(&column->predictor, model, number);
	return symbol;
}

static void write_lines(struct column_writer *columns, size_t n_varying, size_t n_lines,
                        struct buffer streams[STREAM_COUNT])
{
	struct bit_writer bits = { &streams[STREAM_BITS] };
	size_t start = bits.out->size;

	if (streams[STREAM_QUIET].failed || streams[STREAM_NOISY].failed)
		return;
	for (size_t i = 0; i < n_lines; i++)
		for (struct column_writer *column = columns; column < columns + n_varying; column++)
			streams[column->stream].data[column->offset + i] =
			        (char)put_number(column, column->numbers[i], &bits);
	bits.pending = htole64(bits.pending);
	buffer_add(bits.out, &bits.pending, (bits.n_pending + 7) / 8);
	snapshot_put_varint(&streams[STREAM_HEADS], bits.out->size - start);
}

/* Lays the numbers out column after column. */
static void transpose(const struct table *table, size_t n_columns, size_t n_lines, uint64_t *cells)
{
	struct snapshot in = { table->numbers.data, table->numbers.size };
	size_t line = 0;

	memset(cells, 0, n_columns * n_lines * sizeof(*cells));
	for (size_t column = 0; in.size > 0; column++) {
		for (column += snapshot_get_varint(&in); column >= n_columns; column -= n_columns)
			line++;
		cells[column * n_lines + line] = snapshot_get_varint(&in);
	}
}

void table_write(const struct table *table, size_t n_columns, size_t n_lines,
                 struct table_output *output)
{
	size_t n_cells = n_columns * n_lines, n_deviations = LEADER_REACH * n_lines, n_varying = 0;
	struct buffer *heads = &output->streams[STREAM_HEADS];
	struct column_writer *columns;
	uint64_t *cells;

	if (n_lines == 0)
		return;
	cells = (void *)buffer_reserve(&output->scratch, (n_cells + n_deviations) * sizeof(*cells) +
	                                                         n_columns * sizeof(*columns));
	if (!cells || table->numbers.failed) {
		heads->failed = true;
		return;
	}
	columns = (void *)(cells + n_cells + n_deviations);
	transpose(table, n_columns, n_lines, cells);
	for (size_t i = 0; i < n_columns; i++) {
		const uint64_t *numbers = cells + i * n_lines;
		enum column_kind kind = kind_of(numbers, n_lines);

		snapshot_put_varint(heads, kind);
		if (kind == COLUMN_CONSTANT)
			snapshot_put_varint(heads, numbers[0]);
		if (kind < COLUMN_QUIET)
			continue;
		columns[n_varying] = (struct column_writer){
			.numbers = numbers,
			.stream = kind == COLUMN_QUIET ? STREAM_QUIET : STREAM_NOISY,
		};
		start_column(columns, n_varying++, n_lines, (int64_t *)cells + n_cells, output);
	}
	write_lines(columns, n_varying, n_lines, output->streams);
}
