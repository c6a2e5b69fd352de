/* Has the store pack, summarise and expire history, in steps that take turns with other jobs. */
#pragma once

#include "history/disk.h"

/* Start from { disk, boot }. */
struct maintenance {
	struct disk *disk;
	uint64_t boot;
	struct maintenance_job *job;
	/* The last failure, which the log has been told of. */
	int error;
};

/* Goes on until there is nothing to do. It does nothing if that is under way. */
void maintenance_start(struct maintenance *maintenance);
void maintenance_stop(struct maintenance *maintenance);
