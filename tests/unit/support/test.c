#include "support/test.h"

uint64_t test_random(uint64_t *seed)
{
	uint64_t mixed = *seed = *seed * UINT64_C(6364136223846793005) + 1;

	mixed = (mixed ^ mixed >> 31) * UINT64_C(0x9e3779b97f4a7c15);
	return mixed ^ mixed >> 29;
}
