#include "history/store/wal.h"

#include <endian.h>
#include <errno.h>
#include <stdint.h>
#include <string.h>

#include "base/cleanup.h"

/* Its lowest bit is set if the checksums read words as big-endian. */
#define MAGIC 0x377f0682

struct header {
	uint32_t magic, version, page_size, checkpoints, salt[2], sum[2];
};

struct frame_header {
	/* n_pages is 0 unless the frame ends a transaction. */
	uint32_t page, n_pages, salt[2], sum[2];
};

struct checksum {
	bool big_endian;
	uint32_t sum[2];
};

static void checksum_add(struct checksum *checksum, const void *data, size_t size)
{
	for (size_t i = 0; i < size / sizeof(uint32_t); i++) {
		uint32_t word;

		memcpy(&word, (const char *)data + i * sizeof(word), sizeof(word));
		word = checksum->big_endian ? be32toh(word) : le32toh(word);
		checksum->sum[i % 2] += word + checksum->sum[1 - i % 2];
	}
}

static bool checksum_is(const struct checksum *checksum, const uint32_t *stored)
{
	return checksum->sum[0] == be32toh(stored[0]) && checksum->sum[1] == be32toh(stored[1]);
}

int wal_is_damaged(const char *path)
{
	AUTO_FCLOSE FILE *file = fopen(path, "re");
	AUTO_FREE char *page = NULL;
	struct frame_header frame;
	struct checksum checksum;
	struct header header;
	bool broken = false, ended = false;
	size_t page_size;

	if (!file)
		return -errno;
	/* The header is synced before the first frame is written. */
	if (fread(&header, sizeof(header), 1, file) != 1 || fgetc(file) == EOF)
		return ferror(file) != 0;
	checksum = (struct checksum){ .big_endian = be32toh(header.magic) & 1 };
	checksum_add(&checksum, &header, offsetof(struct header, sum));
	page_size = be32toh(header.page_size);
	if ((be32toh(header.magic) & ~1U) != MAGIC || !checksum_is(&checksum, header.sum) ||
	    page_size < 512 || page_size > 65536)
		return 1;

	page = malloc(page_size);
	if (!page)
		return -ENOMEM;
	if (fseek(file, sizeof(header), SEEK_SET) < 0)
		return -errno;
	while (fread(&frame, sizeof(frame), 1, file) == 1 && fread(page, page_size, 1, file) == 1) {
		/* Frames with another salt are left from before a checkpoint. */
		bool current = memcmp(frame.salt, header.salt, sizeof(frame.salt)) == 0;
		bool sound;

		checksum_add(&checksum, &frame, offsetof(struct frame_header, salt));
		checksum_add(&checksum, page, page_size);
		sound = current && checksum_is(&checksum, frame.sum);
		/* A transaction only begins once the one before it is synced. */
		if (ended && sound && frame.n_pages != 0)
			return 1;
		broken |= !sound;
		ended |= broken && current && frame.n_pages != 0;
		/* So each frame is judged by itself. */
		checksum.sum[0] = be32toh(frame.sum[0]);
		checksum.sum[1] = be32toh(frame.sum[1]);
	}
	return ferror(file) != 0;
}
