/* Which targets, rows, engines and events go together in a set. */
#pragma once

#include "config/set_config.h"

void set_rules_check(const struct set_config *config, struct report *report);
