/* Whether a set is counted with BPF. `auto` takes it wherever plain perf events can miss counts. */
#pragma once

#include "config/set_config.h"

enum bpf_need {
	BPF_UNNEEDED,
	/* Plain perf events serve if BPF cannot, except for events with a measure. */
	BPF_WANTED,
	BPF_REQUIRED,
};

enum bpf_need bpf_need_of(const struct set_config *config);

/* What in the config keeps the set from choosing BPF, with the way out; or NULL. */
const char *bpf_need_obstacle(const struct set_config *config);
