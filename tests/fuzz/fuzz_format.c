/* A tracepoint's format file, and the names that it gives to keys of each of its fields. */
#include <assert.h>
#include <sys/param.h>

#include "base/text.h"
#include "event/key_names.h"
#include "fuzz.h"

/* Each reads the whole of the print format. */
#define FIELDS_TRIED 16

static void check(const char *name)
{
	assert(strlen(name) < KEY_NAME_SIZE);
	for (size_t length; *name; name += length) {
		length = text_decode(name, NULL);
		assert(length > 0);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = strndup((const char *)data, size);
	AUTO_CLEAR(tracepoint_format) format = { 0 };
	char bytes[KEY_TEXT_SIZE] = { 0 }, name[KEY_NAME_SIZE];
	uint64_t numbers[] = { 0, 1, UINT64_MAX, size };

	if (!text || tracepoint_format_parse(&format, "a:b", text) < 0)
		return 0;
	memcpy(bytes, data, MIN(size, sizeof(bytes) - 1));
	tracepoint_format_find(&format, "none", &(struct error){ "" });
	for (size_t i = 0; i < MIN(format.n_fields, FIELDS_TRIED); i++) {
		bool scalar = format.fields[i].field.storage == FIELD_SCALAR;
		AUTO(key_names) names = NULL;

		if (key_names_new("tests/fuzz/sysfs", &format, &format.fields[i], &names) < 0)
			return 0;
		for (size_t j = 0; scalar && j < ARRAY_SIZE(numbers); j++)
			check(key_names_of_number(names, numbers[j], name));
		if (!scalar)
			check(key_names_of_bytes(names, bytes, name));
	}
	return 0;
}
