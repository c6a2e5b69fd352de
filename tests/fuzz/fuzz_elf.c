/* Where a uprobe goes. An input is a symbol and then the file. Nothing is probed. */
#include "event/uprobe.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct snapshot input = { (const char *)data, size };
	AUTO_FREE char *symbol = fuzz_take_text(&input);
	struct event_spec event = { .probe_symbol = symbol };

	if (!symbol[0])
		return 0;
	fuzz_empty_folder();
	event.probe_file = (char *)fuzz_write("program", input);
	for (int on_return = 0; on_return < 2; on_return++) {
		struct error error = { "" };
		uint64_t offset;

		event.probe_on_return = on_return;
		require(uprobe_resolve(&event, &offset, &error) == 0 || error.message[0]);
	}
	return 0;
}
