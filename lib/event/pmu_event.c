/*
 * Whatever depends on the machine is -ENOENT and never bad syntax: a term that this PMU lacks, or a
 * value too wide for it, is right on another vendor's processor.
 */
#include "event/pmu_event.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/suggest.h"
#include "event/catalog.h"
#include "event/generic.h"
#include "event/spec.h"
#include "event/vendor.h"

/* Terms add up bit by bit, as in perf. `mask` has the bits that they cover. */
struct fields {
	uint64_t value[PMU_CONFIG_WORDS];
	uint64_t mask[PMU_CONFIG_WORDS];
};

/* One event of one PMU: what a name in the terms stands for, and the fields laid over that. */
struct encoder {
	struct event_catalog *catalog;
	const struct pmu *pmu;
	const struct term_list *terms;
	struct error *error;

	const char *base_name;
	struct perf_event_attr attr;
	struct pmu_alias alias;
	struct fields fields;
};

static void encoder_clear(struct encoder *encoder)
{
	pmu_alias_clear(&encoder->alias);
}

static void overlay(struct perf_event_attr *attr, const struct fields *fields)
{
	attr->config = (attr->config & ~fields->mask[0]) | fields->value[0];
	attr->config1 = (attr->config1 & ~fields->mask[1]) | fields->value[1];
	attr->config2 = (attr->config2 & ~fields->mask[2]) | fields->value[2];
}

/* Returns 1 if the term is a field of the PMU, and 0 if it is not. */
static int set_field(const struct pmu *pmu, const struct term *term, struct fields *fields,
                     struct error *error)
{
	struct pmu_format format;
	uint64_t value;
	int r = pmu_read_format(pmu, term->key, &format);

	if (r == -ENOENT)
		return 0;
	if (r == -EBADMSG)
		return error_set(error, -ENOENT,
		                 "%s keeps \"%s\" outside config, config1 and config2, where it "
		                 "cannot be set",
		                 pmu->name, term->key);
	if (r < 0)
		return error_set(error, r, "cannot read %s/format/%s: %s", pmu->path, term->key,
		                 strerror(-r));
	r = term_number(term, &value, error);
	if (r < 0)
		return r;
	for (uint64_t rest = format.mask; rest; rest &= rest - 1, value >>= 1)
		if (value & 1)
			fields->value[format.word] |= rest & -rest;
	if (value)
		return error_set(
		        error, -ENOENT,
		        "%s=%s is too large for this machine's %s PMU, which takes at most "
		        "%#" PRIx64,
		        term->key, term->value, pmu->name,
		        UINT64_MAX >> (64 - __builtin_popcountll(format.mask)));
	fields->mask[format.word] |= format.mask;
	return 1;
}

static int unknown_term(const struct pmu *pmu, const struct term *term, struct error *error)
{
	AUTO_CLEAR(listing) formats = { 0 }, aliases = { 0 };
	struct suggestion nearest = { .word = term->key };
	AUTO_CLEAR(buffer) known = { 0 };

	if (pmu_list_formats(pmu, &formats) == -ENOMEM ||
	    (!term->value && pmu_list_aliases(pmu, &aliases) == -ENOMEM))
		return error_no_memory(error);
	for (size_t i = 0; i < aliases.count; i++)
		suggestion_offer(&nearest, listing_name(&aliases, i));
	for (size_t i = 0; i < formats.count; i++) {
		suggestion_offer(&nearest, listing_name(&formats, i));
		buffer_printf(&known, "%s%s", i ? ", " : "; it has ", listing_name(&formats, i));
	}
	if (!term->value)
		return error_set(error, -ENOENT, "the %s PMU has no event \"%.128s\"%s", pmu->name,
		                 term->key,
		                 nearest.hint[0] ? nearest.hint : "; see `counterctl events`");
	return error_set(error, -ENOENT, "the %s PMU has no term \"%.128s\"%s", pmu->name, term->key,
	                 nearest.hint[0] ? nearest.hint : buffer_string(&known) ?: "");
}

static bool has_term(const struct term_list *terms, const char *key)
{
	for (size_t i = 0; i < terms->count; i++)
		if (strcmp(terms->terms[i].key, key) == 0)
			return true;
	return false;
}

static int expand_alias(struct encoder *encoder, const char *name, const char *source)
{
	struct term_list terms = { 0 };
	struct fields fields = { 0 };
	int r = term_list_parse(&terms, encoder->alias.terms, encoder->error);

	for (size_t i = 0; r >= 0 && i < terms.count; i++) {
		const struct term *term = &terms.terms[i];

		/* "core=?" is a parameter, which the user must give. */
		if (term->value && strcmp(term->value, "?") == 0) {
			if (has_term(encoder->terms, term->key))
				continue;
			return error_set(encoder->error, -ENOENT,
			                 "%s needs a parameter; write %s/%s,%s=N/", name,
			                 encoder->pmu->name, name, term->key);
		}
		r = set_field(encoder->pmu, term, &fields, encoder->error);
		if (r == 0)
			r = unknown_term(encoder->pmu, term, encoder->error);
	}
	if (r < 0)
		return error_set(encoder->error, r == -EINVAL ? -ENOENT : r,
		                 "%s defines %s in a way that cannot be used: %s", source, name,
		                 encoder->error->message);
	overlay(&encoder->attr, &fields);
	return 0;
}

static bool use_generic(struct encoder *encoder, const char *name)
{
	struct perf_event_attr attr = { 0 };

	if (!generic_find(name, &attr))
		return false;
	if (attr.type == PERF_TYPE_RAW) {
		encoder->attr.config = attr.config;
		return true;
	}
	if (attr.type == PERF_TYPE_SOFTWARE ? encoder->pmu->type != attr.type
	                                    : !encoder->pmu->core && !encoder->pmu->vacant)
		return false;
	if (encoder->pmu->core && event_catalog_is_hybrid(encoder->catalog))
		generic_aim(&attr, encoder->pmu);
	encoder->attr = attr;
	return true;
}

static int use_table_entry(struct encoder *encoder, const struct table_entry *entry)
{
	if (!entry->terms)
		return error_set(encoder->error, -ENOENT,
		                 "the event table describes %.128s in a way that counterd cannot "
		                 "encode; write it as PMU/TERMS/",
		                 entry->name);
	encoder->alias = (struct pmu_alias){
		.terms = strdup(entry->terms),
		.unit = strdup(entry->unit ?: ""),
		.scale = entry->scale,
	};
	if (!encoder->alias.terms || !encoder->alias.unit)
		return error_no_memory(encoder->error);
	return expand_alias(encoder, entry->name, "the event table");
}

/* A word that is no field: an alias, else a generic name or rNNN, else a vendor's name. */
static int set_base(struct encoder *encoder, const struct term *term)
{
	const char *name = term->key;
	const struct table_entry *entry;
	struct perf_event_attr attr;
	int r;

	if (encoder->base_name)
		return unknown_term(encoder->pmu, &(struct term){ name, "" }, encoder->error);
	encoder->base_name = name;
	r = pmu_read_alias(encoder->pmu, name, &encoder->alias);
	if (r >= 0)
		return expand_alias(encoder, name, "sysfs");
	if (r != -ENOENT)
		return error_set(encoder->error, r, "cannot read %s/events/%s: %s",
		                 encoder->pmu->path, name, strerror(-r));
	if (use_generic(encoder, name))
		return 0;
	r = event_catalog_load_table(encoder->catalog, encoder->error);
	if (r < 0)
		return r;
	entry = event_table_find(&encoder->catalog->table, name, encoder->pmu);
	if (entry)
		return use_table_entry(encoder, entry);
	r = vendor_encode(encoder->catalog, name, encoder->pmu, &attr, encoder->error);
	if (r >= 0)
		encoder->attr = attr;
	return r == -ENOENT ? unknown_term(encoder->pmu, term, encoder->error) : r;
}

static int has_alias(const struct pmu *pmu, const char *name)
{
	AUTO_CLEAR(pmu_alias) alias = { 0 };
	int r = pmu_read_alias(pmu, name, &alias);

	return r == -ENOMEM ? r : r != -ENOENT;
}

static int encode(struct encoder *encoder)
{
	for (size_t i = 0; i < encoder->terms->count; i++) {
		const struct term *term = &encoder->terms->terms[i];
		int r;

		/* perf also reads event=ALIAS as that alias. */
		if (strcmp(term->key, "event") == 0 && term->value &&
		    !isdigit((unsigned char)*term->value) &&
		    has_alias(encoder->pmu, term->value) > 0)
			r = set_base(encoder, &(struct term){ term->value, NULL }) ?: 1;
		else
			r = set_field(encoder->pmu, term, &encoder->fields, encoder->error);
		if (r == 0)
			r = term->value ? unknown_term(encoder->pmu, term, encoder->error)
			                : set_base(encoder, term);
		if (r < 0)
			return r;
	}
	if (encoder->base_name && (encoder->fields.mask[0] & UINT32_MAX) &&
	    (encoder->attr.type == PERF_TYPE_HARDWARE || encoder->attr.type == PERF_TYPE_HW_CACHE))
		return error_set(
		        encoder->error, -ENOENT,
		        "%s is a generic event, which has no fields to set; give its code, "
		        "as in %s/event=0x3c,.../",
		        encoder->base_name, encoder->pmu->name);
	overlay(&encoder->attr, &encoder->fields);
	return 0;
}

/* Adds the encoded part to *event, which the first part makes. */
static int add_part(struct encoder *encoder, struct event_list *list, struct event_spec **event)
{
	const struct pmu_alias *alias = &encoder->alias;
	const struct pmu *pmu = encoder->pmu;
	const char *refusal = pmu_refusal(pmu);
	double scale = alias->terms ? alias->scale : 1;
	int r = 0;

	if (!*event) {
		r = event_list_add(list, pmu->kind, event, encoder->error);
		if (r < 0)
			return r;
		(*event)->scale = scale;
		if (alias->unit && *alias->unit)
			r = event_string_set(&(*event)->unit, encoder->error, "%s", alias->unit);
	} else if ((*event)->kind != pmu->kind || (*event)->scale != scale) {
		return error_set(encoder->error, -ENOTUNIQ,
		                 "this event is on both %s and %s, whose counts cannot be added; "
		                 "name one of them, as in %s/.../",
		                 (*event)->parts[0].pmu, pmu->name, pmu->name);
	}
	if (alias->snapshot)
		refusal = "it reads a level that rises and falls, and is not a count";
	if (r >= 0 && refusal)
		r = event_spec_set_unavailable(*event, refusal, encoder->error);
	if (r < 0)
		return r;
	return event_spec_add_part(*event, pmu->name, &encoder->attr, pmu->cpus, encoder->error);
}

/* Returns whether the PMU is one of those meant, or an error. */
typedef int (*select_fn)(const struct event_catalog *catalog, const struct pmu *pmu,
                         const char *word);

static int by_pattern(const struct event_catalog *catalog, const struct pmu *pmu,
                      const char *pattern)
{
	const struct pmu *exact = pmu_list_find(&catalog->pmus, pattern);

	return exact ? pmu == exact : pmu_matches(pmu, pattern);
}

static int by_alias(UNUSED const struct event_catalog *catalog, const struct pmu *pmu,
                    const char *name)
{
	return has_alias(pmu, name);
}

static int by_table(const struct event_catalog *catalog, const struct pmu *pmu, const char *name)
{
	return event_table_find(&catalog->table, name, pmu) != NULL;
}

static int resolve(struct event_catalog *catalog, select_fn select, const char *word,
                   const struct term_list *terms, struct event_list *list, struct error *error)
{
	const struct pmu_list *pmus = &catalog->pmus;
	bool stand_in = select == by_table && pmus->n_core == 0;
	struct event_spec *event = NULL;

	for (size_t i = 0; i < pmus->count + stand_in; i++) {
		const struct pmu *pmu = i < pmus->count ? &pmus->pmus[i] : &pmu_absent_core;
		AUTO_CLEAR(encoder)
		encoder = { catalog, pmu, terms, error, .attr.type = pmu->type };
		int r = pmu->vacant ? strcmp(word, pmu->name) == 0 : select(catalog, pmu, word);

		if (r <= 0) {
			if (r < 0)
				return error_no_memory(error);
			continue;
		}
		r = encode(&encoder);
		if (r >= 0)
			r = add_part(&encoder, list, &event);
		/* A glob may well match PMUs that lack the event. */
		if (r < 0 && r != -ENOENT)
			return r == -ENOTUNIQ ? -ENOENT : r;
	}
	return event ? 0 : -ENOENT;
}

bool pmu_event_has_pmu(const struct event_catalog *catalog, const char *pattern)
{
	for (size_t i = 0; i < catalog->pmus.count; i++)
		if (pmu_matches(&catalog->pmus.pmus[i], pattern))
			return true;
	return false;
}

int pmu_event_resolve(struct event_catalog *catalog, const char *pattern,
                      const struct term_list *terms, struct event_list *list, struct error *error)
{
	return resolve(catalog, by_pattern, pattern, terms, list, error);
}

static int resolve_name(struct event_catalog *catalog, select_fn select, const char *name,
                        const struct term_list *terms, struct event_list *list, struct error *error)
{
	struct term_list all = { .terms[0].key = name, .count = 1 };

	for (size_t i = 0; i < terms->count; i++) {
		if (all.count == TERM_LIMIT)
			return error_set(error, -EINVAL, "an event has at most %d terms",
			                 TERM_LIMIT);
		all.terms[all.count++] = terms->terms[i];
	}
	return resolve(catalog, select, name, &all, list, error);
}

int pmu_event_resolve_alias(struct event_catalog *catalog, const char *alias,
                            const struct term_list *terms, struct event_list *list,
                            struct error *error)
{
	return resolve_name(catalog, by_alias, alias, terms, list, error);
}

int pmu_event_resolve_table(struct event_catalog *catalog, const char *name,
                            const struct term_list *terms, struct event_list *list,
                            struct error *error)
{
	const struct table_entry *entry;
	int r = event_catalog_load_table(catalog, error);

	if (r < 0)
		return r;
	entry = event_table_find(&catalog->table, name, NULL);
	r = entry ? resolve_name(catalog, by_table, name, terms, list, error) : -ENOENT;
	if (r == -ENOENT && entry && !error->message[0])
		error_format(error, "this machine lacks the PMU of \"%.128s\", %.64s", name,
		             entry->pmu);
	return r;
}

int pmu_event_encode_alias(struct event_catalog *catalog, const struct pmu *pmu, const char *alias,
                           struct perf_event_attr *ret)
{
	static const struct term_list none;
	struct error unused;
	AUTO_CLEAR(encoder) encoder = { catalog, pmu, &none, &unused, .attr.type = pmu->type };
	int r = pmu_read_alias(pmu, alias, &encoder.alias)
	                ?: expand_alias(&encoder, alias, "sysfs");

	if (r == 0)
		*ret = encoder.attr;
	return r;
}

int pmu_event_refine(struct event_catalog *catalog, const struct term_list *terms,
                     struct event_spec *event, struct error *error)
{
	for (size_t i = 0; i < event->n_parts && terms->count > 0; i++) {
		struct event_part *part = &event->parts[i];
		const struct pmu *pmu = pmu_list_find(&catalog->pmus, part->pmu);
		struct fields fields = { 0 };

		if (!pmu || (part->attr.type < PERF_TYPE_MAX && part->attr.type != PERF_TYPE_RAW))
			return error_set(error, -ENOENT,
			                 "this event has no term \"%.64s\"; it takes only name=",
			                 terms->terms[0].key);
		for (size_t j = 0; j < terms->count; j++) {
			int r = set_field(pmu, &terms->terms[j], &fields, error);

			if (r <= 0)
				return r ?: unknown_term(pmu, &terms->terms[j], error);
		}
		overlay(&part->attr, &fields);
	}
	return 0;
}
