/* What the tables show of an Alert or a Firing. */
#pragma once

#include <jansson.h>

#include "output/human.h"
#include "view/title.h"

/* Below this a title says too little, and wrapping is the lesser evil. */
#define ALERT_TITLE_WIDTH_MIN 16

void alert_add_title(struct titles *titles, const json_t *alert);
struct human alert_value_text(const json_t *alert);
