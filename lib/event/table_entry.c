/*
 * The kernel's tables and Intel's own have the same fields, as strings. Intel's spell out those
 * that are 0, and keep the high bits of a unit mask apart.
 */
#include "event/table_entry.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>

#include "base/buffer.h"
#include "base/number.h"

struct reader {
	const json_t *object;
	struct buffer terms;
	bool understood;
};

static const char *get_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

/* 0 if it is absent. Of a list, such as the two codes of an offcore event, the first serves. */
static uint64_t get_number(struct reader *reader, const char *key)
{
	const json_t *field = json_object_get(reader->object, key);
	const char *text = json_string_value(field);
	uint64_t number = 0;
	char first[32];

	if (!text) {
		reader->understood &= !field || json_is_null(field);
		return 0;
	}
	snprintf(first, sizeof(first), "%.*s", (int)strcspn(text, ", "), text);
	reader->understood &= !*text || number_parse(first, 0, &number) == 0;
	return number;
}

static void add_term(struct reader *reader, const char *term, uint64_t value)
{
	if (value)
		buffer_printf(&reader->terms, ",%s=%#" PRIx64, term, value);
}

/* Intel numbers its fixed counters with codes that Linux does not take. */
static uint64_t find_fixed_code(const char *name)
{
	static const struct {
		const char *name;
		uint64_t code;
	} fixed[] = {
		{ "INST_RETIRED.ANY", 0x00c0 },
		{ "CPU_CLK_UNHALTED.THREAD", 0x003c },
		{ "CPU_CLK_UNHALTED.THREAD_ANY", 0x003c },
		{ "CPU_CLK_UNHALTED.CORE", 0x003c },
		{ "CPU_CLK_UNHALTED.REF", 0x0300 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
		if (strcasecmp(name, fixed[i].name) == 0)
			return fixed[i].code;
	return 0;
}

static void add_code(struct reader *reader, const char *name, bool arm_core)
{
	uint64_t event = get_number(reader, "EventCode") | get_number(reader, "ExtSel") << 8;
	uint64_t umask = get_number(reader, "UMask"), fixed = event ? 0 : find_fixed_code(name);
	const char *counter = get_text(reader->object, "CounterType");

	if (fixed) {
		event = fixed & 0xff;
		umask = fixed >> 8;
	}
	/* Intel gives these two kinds of counter no code. Linux made one up for the first. */
	if (strcmp(counter, "FIXED") == 0)
		event = 0xff;
	reader->understood &= strcmp(counter, "FREERUN") != 0;
	/* With a port or traffic class, the high bits only repeat those. */
	if (!get_number(reader, "PortMask") && !get_number(reader, "FCMask"))
		umask |= get_number(reader, "UMaskExt") << 8;

	if (json_object_get(reader->object, "ConfigCode"))
		buffer_printf(&reader->terms, "config=%#" PRIx64, get_number(reader, "ConfigCode"));
	else if (json_object_get(reader->object, "EventidCode"))
		buffer_printf(&reader->terms, "eventid=%#" PRIx64,
		              get_number(reader, "EventidCode"));
	else
		buffer_printf(&reader->terms, "%s=%#" PRIx64, arm_core ? "config" : "event", event);
	add_term(reader, "umask", umask);
}

static void add_fields(struct reader *reader)
{
	static const char *const fields[][2] = {
		{ "AnyThread", "any" },
		{ "CounterMask", "cmask" },
		{ "EdgeDetect", "edge" },
		{ "Invert", "inv" },
		{ "Equal", "eq" },
		{ "PortMask", "ch_mask" },
		{ "FCMask", "fc_mask" },
		{ "NodeType", "type" },
		{ "RdWrMask", "rdwrmask" },
		{ "EnAllCores", "enallcores" },
		{ "SliceId", "sliceid" },
		{ "EnAllSlices", "enallslices" },
		{ "ThreadMask", "threadmask" },
	};
	const char *filter = get_text(reader->object, "Filter");

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		add_term(reader, fields[i][1], get_number(reader, fields[i][0]));
	/* The kernel's filters are terms. Intel's name a register, or say "na". */
	if (strchr(filter, '='))
		buffer_printf(&reader->terms, ",%s", filter);
	else if (strcmp(filter, "Filter1") == 0)
		add_term(reader, "config1", get_number(reader, "FILTER_VALUE") << 32);
}

static void add_extra_register(struct reader *reader)
{
	uint64_t value = get_number(reader, "MSRValue");

	switch (get_number(reader, "MSRIndex")) {
	case 0:
		break;
	case 0x1a6:
	case 0x1a7:
		add_term(reader, "offcore_rsp", value);
		break;
	case 0x3f6:
		add_term(reader, "ldlat", value);
		break;
	case 0x3f7:
		add_term(reader, "frontend", value);
		break;
	default:
		reader->understood = false;
	}
}

/* "iMC" is uncore_imc_N, and "hisi_sccl,ddrc" is hisi_scclN_ddrcM. */
static char *name_pmu(const char *unit)
{
	static const char *const renamed[][2] = {
		{ "CBO", "cbox" },     { "SBO", "sbox" },       { "QPI LL", "qpi" },
		{ "UPI LL", "upi" },   { "iMPH-U", "arb" },     { "L3PMC", "amd_l3" },
		{ "DFPMC", "amd_df" }, { "UMCPMC", "amd_umc" },
	};
	struct buffer pattern = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(renamed); i++)
		if (strcmp(unit, renamed[i][0]) == 0)
			return strdup(renamed[i][1]);
	for (const char *p = unit; *p; p++)
		if (*p == ',')
			buffer_add_string(&pattern, "*_");
		else
			buffer_add_char(&pattern, (char)tolower((unsigned char)*p));
	buffer_add_string(&pattern, strchr(unit, ',') ? "*" : "");
	return buffer_take_string(&pattern);
}

/* "64Bytes" */
static int read_scale(struct table_entry *entry, struct reader *reader)
{
	const char *text = get_text(reader->object, "ScaleUnit");
	char *unit;

	entry->scale = 1;
	if (!*text)
		return 0;
	entry->scale = strtod(text, &unit);
	reader->understood &= isfinite(entry->scale) && entry->scale > 0;
	entry->unit = strdup(unit);
	return entry->unit ? 0 : -ENOMEM;
}

static void reader_clear(struct reader *reader)
{
	buffer_clear(&reader->terms);
}

int table_entry_parse(struct table_entry *entry, const json_t *object, const char *core_pmu,
                      bool arm)
{
	const char *name = get_text(object, "EventName"), *unit = get_text(object, "Unit");
	const char *brief = get_text(object, "BriefDescription");
	AUTO_CLEAR(reader) reader = { object, .understood = true };

	if (!*name)
		return 0;
	add_code(&reader, name, arm && !*unit);
	add_fields(&reader);
	add_extra_register(&reader);
	entry->name = strdup(name);
	entry->description = strdup(*brief ? brief : get_text(object, "PublicDescription"));
	if (*unit || core_pmu) {
		entry->pmu = name_pmu(*unit ? unit : core_pmu);
		if (!entry->pmu)
			return -ENOMEM;
	}
	if (!entry->name || !entry->description || read_scale(entry, &reader) < 0 ||
	    !buffer_string(&reader.terms))
		return -ENOMEM;
	if (reader.understood)
		entry->terms = buffer_take_string(&reader.terms);
	return 1;
}

void table_entry_clear(struct table_entry *entry)
{
	free(entry->name);
	free(entry->pmu);
	free(entry->terms);
	free(entry->description);
	free(entry->unit);
	*entry = (struct table_entry){ 0 };
}
