#include "event/catalog.h"

#include "event/libpfm.h"

int event_catalog_new(const char *sysfs, struct event_catalog **ret)
{
	AUTO(event_catalog) catalog = calloc(1, sizeof(*catalog));

	if (!catalog)
		return -ENOMEM;
	catalog->tracefs.fd = catalog->tracefs.lent_fd = -1;
	catalog->sysfs = strdup(sysfs ?: "/sys");
	if (!catalog->sysfs)
		return -ENOMEM;
	*ret = TAKE_PTR(catalog);
	return 0;
}

void event_catalog_lend_tracefs(struct event_catalog *catalog, int fd)
{
	catalog->tracefs.lent_fd = fd;
}

void event_catalog_free(struct event_catalog *catalog)
{
	if (!catalog)
		return;
	buffer_clear(&catalog->names);
	buffer_clear(&catalog->tracepoint_names);
	libpfm_free(catalog->libpfm);
	event_table_clear(&catalog->table);
	tracefs_close(&catalog->tracefs);
	pmu_list_clear(&catalog->pmus);
	free(catalog->sysfs);
	free(catalog);
}

int event_catalog_load(struct event_catalog *catalog, struct error *error)
{
	return catalog->pmus.pmus ? 0 : pmu_list_read(&catalog->pmus, catalog->sysfs, error);
}
