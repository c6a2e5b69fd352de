#include "state/decode.h"

#include <errno.h>

#include "state/version1.h"
#include "state/version2.h"

int set_state_decode(struct snapshot in, unsigned version, struct set_state *state)
{
	int r = version == 1 ? version1_decode_set(in, state) : version2_decode_set(in, state);

	state->engine.version = version;
	return r == 0 && !state->epoch ? -EBADMSG : r;
}

int core_state_decode(struct snapshot in, unsigned version, struct core_state *state)
{
	return version == 1 ? -EBADMSG : version2_decode_core(in, state);
}
