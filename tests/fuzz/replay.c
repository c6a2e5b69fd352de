/* Runs a fuzz target on every file of a directory, without libFuzzer. */
#include <fcntl.h>

#include "base/file.h"
#include "fuzz.h"

#define MAX_SEED_BYTES ((size_t)16 * 1024 * 1024)

static int replay(DIR *directory, const char *name)
{
	AUTO_CLEAR(buffer) contents = { 0 };
	AUTO_FREE uint8_t *exact = NULL;

	fprintf(stderr, "%s\n", name);
	if (file_read(dirfd(directory), name, MAX_SEED_BYTES, &contents) < 0)
		return -1;
	/* With nothing behind it, so that ASan sees a read past the end. */
	exact = malloc(contents.size ?: 1);
	if (!exact)
		return -1;
	memcpy(exact, contents.data, contents.size);
	LLVMFuzzerTestOneInput(exact, contents.size);
	return 0;
}

int main(int argc, char **argv)
{
	AUTO_CLOSEDIR DIR *directory = argc == 2 ? opendir(argv[1]) : NULL;
	const struct dirent *entry;
	unsigned count = 0;

	while (directory && (entry = readdir(directory))) {
		if (entry->d_name[0] == '.')
			continue;
		if (replay(directory, entry->d_name) < 0) {
			fprintf(stderr, "cannot read %s/%s\n", argv[1], entry->d_name);
			return 1;
		}
		count++;
	}
	if (count == 0)
		fprintf(stderr, "usage: %s DIRECTORY, which must hold seeds\n", argv[0]);
	return count > 0 ? 0 : 2;
}
