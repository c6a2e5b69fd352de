/* Configs read from text, against a made-up /sys with one uncore PMU and a folder of presets. */
#pragma once

#include "config/config.h"

#define SET "[set s]\nevents = page-faults\n"

/* Good between these two, which are for cmocka_run_group_tests(). */
extern struct event_catalog *test_catalog;
int config_set_up(void **state);
int config_tear_down(void **state);

/* Returns the config or, if it is wrong, NULL and its problems as lines. */
struct config *try_config(const char *text, size_t size, struct buffer *lines);
struct config *good_config(const char *text);
void assert_refused(const char *text, size_t size, const char *message);

size_t count_lines(const char *text);
