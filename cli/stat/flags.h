/* The flags of `counterctl stat`: its own, and those of perf that it takes or leaves out. */
#pragma once

#include "options.h"

enum {
	FLAG_ALL_KERNEL = 256,
	FLAG_ALL_USER,
	FLAG_APPEND,
	FLAG_BY,
	FLAG_FILTER,
	FLAG_FOR_EACH_CGROUP,
	FLAG_HIDE_ZEROS,
	FLAG_INTERVAL_COUNT,
	FLAG_LOG_FD,
	FLAG_NO_BIG_NUM,
	FLAG_NO_MERGE,
	FLAG_PARTS,
	FLAG_PER_CORE,
	FLAG_PER_NODE,
	FLAG_PER_PROCESS,
	FLAG_PER_SOCKET,
	FLAG_PER_THREAD,
	FLAG_PROCESS,
	FLAG_SORT,
	FLAG_TD_LEVEL,
	FLAG_TIMEOUT,
	FLAG_TOPDOWN,
	FLAG_UNIT,
	FLAG_CONTAINER,
	FLAG_POD,
	/* It asks for what is done anyway. */
	FLAG_DEFAULT,
	/* From here on, those that are left out. */
	FLAG_LEFT_OUT,
};

/* As options_next(). A flag of perf's that is left out ends the process here. */
int stat_flags_next(struct options *options, int argc, char **argv);
