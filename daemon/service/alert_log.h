/* Writes each alert that fires or resolves to the log, with journal fields. */
#pragma once

#include "manager.h"

struct alert_log;

int alert_log_new(struct manager *manager, struct alert_log **ret);
void alert_log_free(struct alert_log *log);
