#include "event/cpuid.h"

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif
#include <inttypes.h>
#include <regex.h>
#include <string.h>

#include "base/file.h"
#include "base/number.h"

#define MIDR_FORMAT "0x%016" PRIx64
#define MIDR_VARIANT_AND_REVISION UINT64_C(0x00f0000f)

static void read_x86(UNUSED struct cpuid *id)
{
#if defined(__x86_64__) || defined(__i386__)
	unsigned vendor[3], signature, unused, family, model;

	__cpuid(0, unused, vendor[0], vendor[2], vendor[1]);
	__cpuid(1, signature, unused, unused, unused);
	family = signature >> 8 & 0xf;
	model = (signature >> 4 & 0xf) | (family >= 6 ? signature >> 12 & 0xf0 : 0);
	family += family == 0xf ? signature >> 20 & 0xff : 0;
	snprintf(id->text, sizeof(id->text), "%.12s-%u-%X-%X", (const char *)vendor, family, model,
	         signature & 0xf);
#endif
}

static bool parse_midr(const char *text, uint64_t *ret)
{
	return strncasecmp(text, "0x", 2) == 0 && number_parse(text + 2, 16, ret) == 0;
}

static int parse(const char *text, struct cpuid *ret, struct error *error)
{
	char vendor[16];
	unsigned family, model, stepping;
	int n_fields, end = 0;
	uint64_t midr;

	if (parse_midr(text, &midr)) {
		snprintf(ret->text, sizeof(ret->text), MIDR_FORMAT, midr);
		return 0;
	}
	// NOLINTNEXTLINE(cert-err34-c): the widths keep each number in range
	n_fields = sscanf(text, "%15[A-Za-z]-%3u-%2x%n-%2x%n", vendor, &family, &model, &end,
	                  &stepping, &end);
	if (n_fields < 3 || text[end])
		return error_set(
		        error, -EINVAL,
		        "COUNTERD_CPUID is \"%.64s\"; write it like GenuineIntel-6-8F-8, or "
		        "for Arm like 0x410fd4f0",
		        text);
	snprintf(ret->text, sizeof(ret->text), "%s-%u-%X-%X", vendor, family, model,
	         n_fields > 3 ? stepping : 0);
	return 0;
}

int cpuid_read(const char *sysfs, int cpu, struct cpuid *ret, struct error *error)
{
	const char *chosen = secure_getenv("COUNTERD_CPUID");
	AUTO_FREE char *midr = NULL;
	int r;

	if (chosen && *chosen)
		return parse(chosen, ret, error);
	r = file_read_string(&midr, "%s/devices/system/cpu/cpu%d/regs/identification/midr_el1",
	                     sysfs, cpu);
	if (r < 0 && r != -ENOENT)
		return error_set(error, r, "cannot identify CPU %d: %s", cpu, strerror(-r));
	*ret = (struct cpuid){ "unknown" };
	if (r < 0 || parse(midr, ret, NULL) < 0)
		read_x86(ret);
	return 0;
}

bool cpuid_is_arm(const struct cpuid *id)
{
	return id->text[0] == '0';
}

static struct cpuid without_stepping(struct cpuid id)
{
	char *dash = strrchr(id.text, '-');
	uint64_t midr;

	if (parse_midr(id.text, &midr))
		snprintf(id.text, sizeof(id.text), MIDR_FORMAT, midr & ~MIDR_VARIANT_AND_REVISION);
	else if (dash)
		*dash = '\0';
	return id;
}

static bool matches_whole(const regex_t *regex, const char *text)
{
	regmatch_t match;

	return regexec(regex, text, 1, &match, 0) == 0 && match.rm_so == 0 && !text[match.rm_eo];
}

int cpuid_matches(const struct cpuid *id, const char *pattern, struct error *error)
{
	struct cpuid model = without_stepping(*id);
	regex_t regex;
	bool matches;
	int r = regcomp(&regex, pattern, REG_EXTENDED | REG_ICASE);

	if (r != 0) {
		char why[128];

		regerror(r, &regex, why, sizeof(why));
		return error_set(error, r == REG_ESPACE ? -ENOMEM : -EINVAL,
		                 "\"%.128s\" is not a regular expression: %s", pattern, why);
	}
	matches = matches_whole(&regex, id->text) || matches_whole(&regex, model.text);
	regfree(&regex);
	return matches;
}
