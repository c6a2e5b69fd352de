/*
 * FNV-1a, to tell whether two descriptions are the same. Digests are in saved state: never change
 * it.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define DIGEST_INITIAL UINT64_C(0xcbf29ce484222325)

static inline uint64_t digest_add(uint64_t digest, const void *data, size_t size)
{
	const unsigned char *bytes = data;

	for (size_t i = 0; i < size; i++)
		digest = (digest ^ bytes[i]) * UINT64_C(0x100000001b3);
	return digest;
}
