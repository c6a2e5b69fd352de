#include "history/block/envelope.h"

#include <endian.h>
#include <errno.h>
#include <zstd.h>

#include "base/digest.h"
#include "history/block/format.h"

static int add_frame(ZSTD_CCtx *zstd, enum stream stream, const struct buffer *bytes,
                     struct buffer *out)
{
	size_t room = ZSTD_compressBound(bytes->size), size;
	char *end = buffer_reserve(out, room);

	if (!end)
		return -ENOMEM;
	/* Small tables keep the context small. Short matches in noise cost more than they save. */
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_strategy, ZSTD_fast);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_hashLog, stream == STREAM_NOISY ? 6 : 13);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_minMatch, stream == STREAM_HEADS ? 4 : 7);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_windowLog, 16);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_contentSizeFlag, 0);
	size = ZSTD_compress2(zstd, end, room, bytes->data, bytes->size);
	if (ZSTD_isError(size))
		return -ENOMEM;
	out->size += size;
	return 0;
}

static int add_frames(const struct buffer streams[STREAM_COUNT], struct buffer *out)
{
	ZSTD_CCtx *zstd = ZSTD_createCCtx();
	int r = zstd ? 0 : -ENOMEM;

	for (enum stream i = STREAM_HEADS; r == 0 && i < STREAM_COUNT; i++)
		if (streams[i].size > 0)
			r = add_frame(zstd, i, &streams[i], out);
	ZSTD_freeCCtx(zstd);
	return r;
}

static uint64_t checksum_of(const void *data, size_t size)
{
	return htole64(digest_add(DIGEST_INITIAL, data, size));
}

int envelope_seal(const struct buffer streams[STREAM_COUNT], struct buffer *out)
{
	size_t start = out->size, unpacked = 0;
	uint64_t checksum;

	for (enum stream i = 0; i < STREAM_COUNT; i++) {
		if (streams[i].failed)
			return -ENOMEM;
		unpacked += streams[i].size;
	}
	if (unpacked > BLOCK_UNPACKED_LIMIT)
		return -E2BIG;

	buffer_add_char(out, BLOCK_VERSION);
	for (enum stream i = 0; i < STREAM_COUNT; i++)
		snapshot_put_varint(out, streams[i].size);
	buffer_add(out, streams[STREAM_BITS].data, streams[STREAM_BITS].size);
	if (add_frames(streams, out) == 0 && !out->failed) {
		checksum = checksum_of(out->data + start, out->size - start);
		buffer_add(out, &checksum, sizeof(checksum));
		if (!out->failed)
			return 0;
	}
	out->size = start;
	return -ENOMEM;
}

void envelope_reader_clear(struct envelope_reader *reader)
{
	ZSTD_freeDCtx(TAKE_PTR(reader->zstd));
	buffer_clear(&reader->unpacked);
}

int envelope_open(struct envelope_reader *reader, const void *data, size_t size,
                  struct snapshot ret[STREAM_COUNT])
{
	uint64_t sizes[STREAM_COUNT], checksum, unpacked = 0;
	struct snapshot in;
	size_t from_frames;
	char *bytes;

	if (size <= sizeof(checksum))
		return -EBADMSG;
	in = (struct snapshot){ data, size - sizeof(checksum) };
	checksum = checksum_of(in.data, in.size);
	if (memcmp(in.data + in.size, &checksum, sizeof(checksum)) != 0)
		return -EBADMSG;
	if (snapshot_get_varint(&in) != BLOCK_VERSION)
		return -EPROTONOSUPPORT;
	for (enum stream i = 0; i < STREAM_COUNT; i++) {
		sizes[i] = snapshot_get_varint(&in);
		if (in.failed || sizes[i] > BLOCK_UNPACKED_LIMIT - unpacked)
			return -EBADMSG;
		unpacked += sizes[i];
	}

	reader->zstd = reader->zstd ?: ZSTD_createDCtx();
	bytes = buffer_reserve(&reader->unpacked, unpacked + STREAM_PADDING);
	if (!bytes || !reader->zstd)
		return -ENOMEM;
	snapshot_get_bytes(&in, bytes, sizes[STREAM_BITS]);
	if (in.failed)
		return -EBADMSG;
	from_frames = ZSTD_decompressDCtx(reader->zstd, bytes + sizes[STREAM_BITS],
	                                  unpacked - sizes[STREAM_BITS], in.data, in.size);
	if (from_frames != unpacked - sizes[STREAM_BITS])
		return -EBADMSG;
	memset(bytes + unpacked, 0, STREAM_PADDING);
	for (enum stream i = 0; i < STREAM_COUNT; bytes += sizes[i++])
		ret[i] = (struct snapshot){ bytes, sizes[i] };
	return 0;
}
