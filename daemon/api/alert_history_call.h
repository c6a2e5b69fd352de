/* The method AlertHistory: on the disk thread if there is a store, and otherwise on the loop. */
#pragma once

#include "api/paced_job.h"

void alert_history_call(struct varlink_call *call, const struct manager *manager,
                        struct paced_jobs *jobs);
