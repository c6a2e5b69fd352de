/* Has the store pack, summarise and expire history, in steps that take turns with other jobs. */
#pragma once

#include "history/disk.h"

/* Start from { disk }. */
struct maintenance {
	struct disk *disk;
	struct maintenance_job *job;
	uint64_t boot;
	/* The last failure, which the log has been told of. */
	int error;
};

/* Goes on until there is nothing to do. It does nothing if that is under way. */
void maintenance_start(struct maintenance *maintenance);
void maintenance_stop(struct maintenance *maintenance);
