/*
 * A vendor's event tables. The pieces of an input are the processor, mapfile.csv and events.json.
 * Each event that they list is then resolved against the tree in sysfs/.
 */
#include "event/catalog.h"
#include "event/event.h"
#include "fuzz.h"

#define MOST_EVENTS 20

/* It may name no file outside the folder. Nested repeats take libc's regcomp() for ever. */
static bool is_tame(struct snapshot map)
{
	size_t n_repeats = 0;

	for (size_t i = 0; i < map.size; i++)
		n_repeats += map.data[i] == '+' || map.data[i] == '*' || map.data[i] == '?';
	return n_repeats < 6 && !memmem(map.data, map.size, "..", 2) &&
	       !memchr(map.data, '{', map.size) && !memchr(map.data, '\\', map.size);
}

static void resolve(struct event_catalog *catalog, const char *name)
{
	AUTO_CLEAR(event_list) list = { 0 };
	struct error error = { "" };

	/* Any other name is fuzz_event's business. */
	if (!strpbrk(name, ":/"))
		require(event_list_parse(&list, catalog, name, &error) >= 0 || error.message[0]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct snapshot input = { (const char *)data, size };
	AUTO_FREE char *processor = fuzz_take_text(&input);
	struct snapshot map = fuzz_take(&input);
	AUTO(event_catalog) catalog = NULL;
	struct error error = { "" };

	if (!processor[0] || !is_tame(map))
		return 0;
	setenv("COUNTERD_CPUID", processor, true);
	setenv("COUNTERD_EVENT_DIR", fuzz_empty_folder(), true);
	fuzz_write("mapfile.csv", map);
	fuzz_write("events.json", input);
	require(event_catalog_new("tests/fuzz/sysfs", &catalog) == 0 &&
	        event_catalog_load(catalog, &error) >= 0);
	if (event_catalog_load_table(catalog, &error) < 0)
		require(error.message[0] && catalog->table.all.count == 0);
	for (size_t i = 0; i < catalog->table.all.count && i < MOST_EVENTS; i++)
		resolve(catalog, catalog->table.all.entries[i].name);
	return 0;
}
