/* The method Export: from the store on the disk thread, and then from the set's ring. */
#pragma once

#include "api/paced_job.h"

void export_call(struct varlink_call *call, const struct manager *manager, struct paced_jobs *jobs);
