/*
 * The outside of a block: its version, its streams, and a checksum.
 *
 *   block = VERSION { SIZE } { STREAM } CHECKSUM
 *
 * VERSION is a byte. Each stream has its unpacked SIZE, in LEB128. STREAM_BITS comes first, as it
 * is; each other stream that is not empty is a zstd frame. CHECKSUM is the 64-bit FNV-1a of all
 * before it, lowest byte first. Every version begins with VERSION and ends with CHECKSUM.
 */
#pragma once

#include "base/snapshot.h"

enum stream {
	/* The low bits of numbers, which are noise. */
	STREAM_BITS,
	STREAM_HEADS,
	/* The symbols of columns that mostly repeat, and of the others. Each gets its own code. */
	STREAM_QUIET,
	STREAM_NOISY,
	STREAM_COUNT,
};

/* So many bytes may be read past the end of an opened stream. */
#define STREAM_PADDING 16

/* Appends a block. -E2BIG past BLOCK_UNPACKED_LIMIT. */
int envelope_seal(const struct buffer streams[STREAM_COUNT], struct buffer *out);

/* What is used again from one block to the next. Start from { 0 }. */
struct envelope_reader {
	struct ZSTD_DCtx_s *zstd;
	struct buffer unpacked;
};

void envelope_reader_clear(struct envelope_reader *reader);

/* The streams are good until the reader's next block. Fails as block_reader_open(). */
int envelope_open(struct envelope_reader *reader, const void *data, size_t size,
                  struct snapshot ret[STREAM_COUNT]);
