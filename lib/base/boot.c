#include "base/boot.h"

#include <errno.h>

#include "base/file.h"

int boot_read(uint64_t *ret)
{
	AUTO_FREE char *text = NULL;
	int r = file_read_string(&text, "/proc/sys/kernel/random/boot_id");
	char *end;

	if (r == -ENOENT || r == -EACCES || r == -EPERM) {
		*ret = 0;
		return 0;
	}
	if (r < 0)
		return r;
	*ret = strtoull(text, &end, 16);
	for (int i = 0; i < 2 && *end == '-'; i++)
		*ret = *ret << 16 | strtoull(end + 1, &end, 16);
	return 0;
}
