/* Whether a set is counted with BPF. `auto` takes it wherever plain perf events can miss counts. */
#pragma once

#include "config/set_config.h"

enum bpf_need {
	BPF_UNNEEDED,
	/* Plain perf events serve if BPF cannot. */
	BPF_WANTED,
	BPF_REQUIRED,
};

enum bpf_need bpf_need_of(const struct set_config *config);
