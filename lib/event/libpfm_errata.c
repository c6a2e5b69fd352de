/*
 * Found by encoding every name of Linux 6.12's pmu-events tables with libpfm4 4.13. A newer library
 * that has a name right is left alone.
 */
#include "event/libpfm_errata.h"

#include <fnmatch.h>
#include <stdint.h>
#include <string.h>

#include "base/cleanup.h"

/* The event select and the unit mask; and the counter mask. The rest are flags. */
#define CODE_BITS UINT64_C(0xffffffff0000ffff)
#define CMASK_BITS UINT64_C(0xff000000)

#define SKYLAKE "@(skl|skx|clx)"
#define HASWELL "@(hsw|bdw)?(_ep)"
#define ICELAKE "ic[lx]"

static const struct erratum {
	const char *pmus, *event, *umask;
	uint64_t wrong, right;
	/* For the event's extra register. */
	uint64_t config1;
} errata[] = {
	{ "spr", "ARITH", "IDIV_ACTIVE", 0x08b0, 0x010008b0 },
	{ "spr", "ARITH", "INT_DIVIDER_ACTIVE", 0x08b0, 0x010008b0 },
	{ "spr", "CPU_CLK_UNHALTED", "THREAD", 0x0200, 0x003c },
	{ "spr", "EXE", "AMX_BUSY", 0x02b7, 0x02b7 },
	{ "spr", "INST_RETIRED", "ANY", 0x01c0, 0x00c0 },
	{ "spr", "INT_MISC", "UNKNOWN_BRANCH_CYCLES", 0x07ad, 0x40ad, 0x7 },
	{ "spr", "MEM_TRANS_RETIRED", "STORE_SAMPLE", 0x03cd, 0x02cd },
	{ "spr", "TOPDOWN", "BAD_SPEC_SLOTS", 0x0400, 0x04a4 },
	{ "spr", "TOPDOWN", "MEMORY_BOUND_SLOTS", 0x1000, 0x10a4 },
	{ "spr", "UOPS_RETIRED", "MS", 0x08c2, 0x04c2, 0x8 },
	{ "@(spr|" ICELAKE ")", "TOPDOWN", "BACKEND_BOUND_SLOTS", 0x0200, 0x02a4 },
	{ "@(spr|" ICELAKE ")", "TOPDOWN", "BR_MISPREDICT_SLOTS", 0x0800, 0x08a4 },
	{ ICELAKE, "INST_RETIRED", "ANY", 0x0100, 0x00c0 },
	{ ICELAKE, "MEM_LOAD_MISC_RETIRED", "UC", 0x04c4, 0x04d4 },
	{ SKYLAKE, "UOPS_RETIRED", "STALL_CYCLES", 0x018001c2, 0x018002c2 },
	{ SKYLAKE, "UOPS_RETIRED", "TOTAL_CYCLES", 0x0a8001c2, 0x108002c2 },
	{ "skx_unc_cha*", "UNC_C_TOR_INSERTS", "IRQ", 0x0135, 0x3135 },
	{ "skx_unc_cha*", "UNC_C_TOR_OCCUPANCY", "IRQ", 0x0136, 0x3136 },
	{ "skx_unc_upi*", "UNC_UPI_RxL_BASIC_HDR_MATCH", "RSPCNFLT", 0xaa05, 0x10000aa05 },
	{ "skx_unc_upi*", "UNC_UPI_RxL_BASIC_HDR_MATCH", "RSPI", 0x2a05, 0x100002a05 },
	{ "skx_unc_upi*", "UNC_UPI_TxL_BASIC_HDR_MATCH", "RSPCNFLT", 0xaa04, 0x10000aa04 },
	{ "skx_unc_upi*", "UNC_UPI_TxL_BASIC_HDR_MATCH", "RSPI", 0x2a04, 0x100002a04 },
	{ HASWELL, "L2_RQSTS", "CODE_RD_HIT", 0x4424, 0xc424 },
	{ HASWELL, "L2_RQSTS", "DEMAND_DATA_RD_HIT", 0x4124, 0xc124 },
	{ HASWELL, "L2_RQSTS", "PF_HIT", 0xd824, 0xd024 },
	{ HASWELL, "L2_RQSTS", "PF_MISS", 0x3824, 0x3024 },
	{ HASWELL, "L2_RQSTS", "DEMAND_RFO_HIT", 0x4224, 0xc224 },
	{ HASWELL, "UOPS_RETIRED", "TOTAL_CYCLES", 0x0a8001c2, 0x108001c2 },
	{ "ivb?(_ep)", "MOVE_ELIMINATION", "INT_ELIMINATED", 0x0458, 0x0158 },
	{ "ivb?(_ep)", "MOVE_ELIMINATION", "INT_NOT_ELIMINATED", 0x0158, 0x0458 },
	{ "snb?(_ep)", "BR_INST_RETIRED", "ALL_BRANCHES", 0x04c4, 0x00c4 },
	{ "snb?(_ep)", "BR_MISP_RETIRED", "ALL_BRANCHES", 0x04c5, 0x00c5 },
	{ "glm", "CPU_CLK_UNHALTED", "CORE", 0x0200, 0x003c },
	{ "glm", "CPU_CLK_UNHALTED", "CORE_P", 0x0000, 0x003c },
	{ "glm", "CPU_CLK_UNHALTED", "REF", 0x0100, 0x013c },
};

/* libpfm4 parts a name at colons and dots. */
static bool has_word(const char *name, const char *word)
{
	for (size_t length; *(name += strspn(name, ":.")); name += length) {
		length = strcspn(name, ":.");
		if (length == strlen(word) && strncasecmp(name, word, length) == 0)
			return true;
	}
	return false;
}

/* What the user's own modifiers have changed stays so. */
static void apply(const struct erratum *erratum, struct perf_event_attr *attr)
{
	uint64_t replaced = CODE_BITS;

	if (((attr->config ^ erratum->wrong) & CMASK_BITS) == 0)
		replaced |= CMASK_BITS;
	attr->config = (attr->config & ~replaced) | (erratum->right & replaced);
	attr->config1 = erratum->config1;
}

bool libpfm_correct(const char *pmu, const char *name, const char *full_name,
                    struct perf_event_attr *attr)
{
	uint64_t code = attr->config & CODE_BITS;
	bool sound = true;

	for (const struct erratum *erratum = errata; erratum < errata + ARRAY_SIZE(errata);
	     erratum++) {
		if (fnmatch(erratum->pmus, pmu, FNM_EXTMATCH) != 0 ||
		    !has_word(full_name, erratum->event) ||
		    !(has_word(name, erratum->umask) || has_word(full_name, erratum->umask)))
			continue;
		if (code == (erratum->wrong & CODE_BITS)) {
			apply(erratum, attr);
			return true;
		}
		sound &= code == (erratum->right & CODE_BITS);
	}
	return sound;
}
