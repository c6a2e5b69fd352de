#include "file/source.h"

#include "client/connection.h"
#include "file/server.h"

static struct {
	const char *path;
	struct saved *saved;
	struct file_server *server;
} source;

void file_source_choose(const char *path)
{
	source.path = path;
}

bool file_source_is_chosen(void)
{
	return source.path;
}

int file_source_connect(struct counterd **ret, struct error *error)
{
	int r = source.saved ? 0 : saved_open(source.path, &source.saved, error);

	if (r < 0)
		return r;
	if (!source.server)
		r = file_server_new(source.saved, &source.server);
	if (r == 0)
		r = file_server_connect(source.server);
	if (r >= 0)
		r = client_adopt(r, ret);
	return r < 0 ? error_set(error, r, "cannot read %.300s: %s", source.path, strerror(-r)) : 0;
}

void file_source_close(void)
{
	file_server_free(TAKE_PTR(source.server));
	if (source.saved)
		saved_print_notices(source.saved);
	saved_close(TAKE_PTR(source.saved));
}
