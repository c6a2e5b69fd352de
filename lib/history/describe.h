/* The API's Set and Kept, for what is in history. The functions return NULL if memory ran out. */
#pragma once

#include <jansson.h>

#include "history/clock_steps.h"

/* An Event. `reason` may be NULL. */
json_t *history_describe_event(const struct layout_event *event, const char *state,
                               const char *reason);

/* Gives a Set its `metrics` and `metricUnits`. */
int history_describe_metrics(json_t *description, const struct layout *layout);

/* A Set whose state is `ended`. */
json_t *history_describe_layout(const struct layout *layout);

/* One of List's pastSets: its newest layout, with keepUsec and kept. */
json_t *history_describe_stored(const struct stored_set *set,
                                const struct history_present *present);

/* As Kept has it. */
const char *history_limit_name(enum history_limit limit);

/* Gives a Set its `kept`, if anything is. Either source may be NULL. */
int history_describe_kept(json_t *description, const struct stored_set *stored,
                          const struct history *ring, const struct history_present *present);

/* The same while the store does not answer, which is then the limit. */
int history_describe_ring_alone(json_t *description, const struct history *ring);
