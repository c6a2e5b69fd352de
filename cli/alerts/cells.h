/* What the tables show of an Alert or a Firing. */
#pragma once

#include <jansson.h>

#include "output/table.h"
#include "view/title.h"

/* Below this a title says too little, and wrapping is the lesser evil. */
#define ALERT_TITLE_WIDTH_MIN 16

void alert_add_title(struct titles *titles, const json_t *alert);

/* The last columns of both tables, from the state to the row's title. */
void alert_add_columns(struct table *table);
void alert_add_cells(struct table *table, const json_t *alert, const char *state,
                     const char *title);
