#include "history/export/output.h"

#include <errno.h>
#include <inttypes.h>

#include "base/base64.h"

/* Blocks are packed on the daemon's loop too, so they end well before they are full. */
#define BLOCK_VALUES 20000

void export_output_clear(struct export_output *output)
{
	block_writer_free(TAKE_PTR(output->writer));
	buffer_clear(&output->block);
}

void export_output_enter(struct export_output *output, const struct layout *layout,
                         struct wall_clock clock)
{
	if (output->run > 0 && strcmp(output->epoch, layout->epoch) == 0 &&
	    output->generation == layout->generation && wall_clock_equal(output->clock, clock))
		return;
	output->run++;
	memcpy(output->epoch, layout->epoch, EPOCH_SIZE);
	output->generation = layout->generation;
	output->clock = clock;
}

void export_output_block(const struct export_output *output, const struct buffer *block,
                         struct buffer *out)
{
	buffer_printf(out, "{\"run\":%" PRIu64 ",\"block\":\"", output->run);
	base64_encode(block->data, block->size, out);
	buffer_add_string(out, "\"}");
}

bool export_output_is_empty(const struct export_output *output)
{
	return output->n_values == 0;
}

bool export_output_accepts(const struct export_output *output, enum tier tier,
                           const struct sample *sample)
{
	return export_output_is_empty(output) ||
	       (output->n_values < BLOCK_VALUES && !block_writer_is_full(output->writer) &&
	        block_writer_head(output->writer)->tier == tier &&
	        block_writer_accepts(output->writer, sample));
}

static size_t count_values(const struct sample *sample)
{
	return 1 + sample_n_entries(sample) * sample->layout->n_events;
}

int export_output_add(struct export_output *output, enum tier tier, const struct sample *sample)
{
	int r = output->writer ? 0 : block_writer_new(&output->writer);

	if (r == 0)
		r = block_writer_add(output->writer, tier, sample);
	output->n_values = r < 0 ? 0 : output->n_values + count_values(sample);
	return r;
}

int export_output_flush(struct export_output *output, struct buffer *out)
{
	int r;

	output->n_values = 0;
	buffer_reset(&output->block);
	r = block_writer_take(output->writer, true, &output->block);
	if (r == 0)
		export_output_block(output, &output->block, out);
	return r;
}
