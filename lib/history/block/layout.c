#include "history/block/layout.h"

#include <errno.h>
#include <math.h>

#include "base/text.h"

enum {
	EVENT_HAS_UNIT = 1 << 0,
	EVENT_IS_KEYED = 1 << 1,
	EVENT_IS_HISTOGRAM = 1 << 2,
};

const char *block_get_text(struct snapshot *in)
{
	const char *text = snapshot_get_bare_string(in);

	in->failed |= !text_is_valid(text);
	return text;
}

uint64_t block_get_at_most(struct snapshot *in, uint64_t most)
{
	uint64_t number = snapshot_get_varint(in);

	in->failed |= number > most;
	return in->failed ? 0 : number;
}

void block_layout_write(const struct layout *layout, struct buffer *out)
{
	block_put_text(out, layout->set);
	block_put_text(out, layout->epoch);
	snapshot_put_varint(out, layout->n_events);
	snapshot_put_varint(out, layout->n_metrics);
	snapshot_put_varint(out, layout->generation);
	snapshot_put_varint(out, layout->by);
	snapshot_put_varint(out, layout->interval_usec);
	for (size_t i = 0; i < layout->n_events; i++) {
		const struct layout_event *event = &layout->events[i];
		uint64_t scale;

		snapshot_put_varint(out, (event->unit ? EVENT_HAS_UNIT : 0) |
		                                 (event->keyed ? EVENT_IS_KEYED : 0) |
		                                 (event->histogram ? EVENT_IS_HISTOGRAM : 0));
		block_put_text(out, event->name);
		if (event->unit)
			block_put_text(out, event->unit);
		memcpy(&scale, &event->scale, sizeof(scale));
		snapshot_put_varint(out, scale);
	}
	for (size_t i = 0; i < layout->n_metrics; i++) {
		block_put_text(out, layout->metrics[i].name);
		block_put_text(out, layout->metrics[i].text);
	}
}

static int read_event(struct snapshot *in, struct layout *layout)
{
	uint64_t flags = snapshot_get_varint(in);
	const char *name = block_get_text(in);
	const char *unit = flags & EVENT_HAS_UNIT ? block_get_text(in) : NULL;
	uint64_t bits = snapshot_get_varint(in);
	double scale;

	memcpy(&scale, &bits, sizeof(scale));
	if (in->failed || !isfinite(scale))
		return -EBADMSG;
	return layout_add_event(layout, name, unit, scale, flags & EVENT_IS_KEYED,
	                        flags & EVENT_IS_HISTOGRAM);
}

int block_layout_read(struct snapshot *in, struct layout **ret)
{
	const char *set = block_get_text(in), *epoch = block_get_text(in);
	size_t n_events = block_get_at_most(in, EVENT_LIST_LIMIT);
	size_t n_metrics = block_get_at_most(in, METRIC_LIMIT);
	AUTO(layout) layout = NULL;
	int r = 0;

	if (in->failed || strlen(epoch) >= EPOCH_SIZE)
		return -EBADMSG;
	layout = layout_alloc(set, epoch, n_events, n_metrics);
	if (!layout)
		return -ENOMEM;
	layout->generation = snapshot_get_varint(in);
	layout->by = (enum by)block_get_at_most(in, BY_THREAD);
	layout->interval_usec = snapshot_get_varint(in);
	for (size_t i = 0; r == 0 && i < n_events; i++)
		r = read_event(in, layout);
	for (size_t i = 0; r == 0 && i < n_metrics; i++) {
		const char *name = block_get_text(in), *text = block_get_text(in);

		r = in->failed ? -EBADMSG : layout_add_metric(layout, name, text);
	}
	if (r < 0 || in->failed || layout->interval_usec == 0)
		return r == -ENOMEM ? r : -EBADMSG;
	*ret = TAKE_PTR(layout);
	return 0;
}
