#include "analyze/load/suppressor.h"

#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"

/* The recording does not tell the aligned allocators apart. */
static const char *const entry_names[ENTRY_COUNT][5] = {
	[ENTRY_MALLOC] = { "malloc" },
	[ENTRY_CALLOC] = { "calloc" },
	[ENTRY_ALIGNED] = { "posix_memalign", "aligned_alloc", "memalign", "valloc", "pvalloc" },
	[ENTRY_NEW] = { "operator new(unsigned long)" },
	[ENTRY_REALLOC] = { "realloc" },
};

/* Patterns are copied from LeakSanitizer's stacks, where a function may have one of these before its name. */
static char *without_sanitizer_prefix(const char *pattern)
{
	static const char *const prefixes[] = { "__interceptor_", "___interceptor_", "__GI_" };
	pattern += *pattern == '^';
	for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++) {
		if (strncmp(pattern, prefixes[i], strlen(prefixes[i])) == 0) {
			const char *rest = pattern + strlen(prefixes[i]);
			return *rest && *rest != '*' ? must_format("^%s", rest) : NULL;
		}
	}
	return NULL;
}

static bool matches_function(const struct suppressor *suppressor, size_t index, const char *function)
{
	const char *shorter = suppressor->shorter_patterns[index];
	return suppression_matches(suppressor->suppressions.patterns.items[index], function) ||
	       (shorter && suppression_matches(shorter, function));
}

static uint32_t rule_for_function(const struct suppressor *suppressor, const char *function)
{
	for (size_t i = 0; i < suppressor->suppressions.patterns.count; i++)
		if (matches_function(suppressor, i, function))
			return i + 1;
	return 0;
}

static uint32_t rule_for_path(const struct suppressor *suppressor, const char *path)
{
	for (size_t i = 0; i < suppressor->suppressions.patterns.count; i++)
		if (suppression_matches(suppressor->suppressions.patterns.items[i], path))
			return i + 1;
	return 0;
}

/* Many frames share an interned name, and there may be hundreds of patterns. Gives UINT32_MAX for none. */
static uint32_t rule_for_name(struct suppressor *suppressor, const char *name, bool is_function)
{
	uint32_t rule = pair_map_get(&suppressor->rule_by_name, (uintptr_t)name, is_function);
	if (!rule) {
		rule = (is_function ? rule_for_function : rule_for_path)(suppressor, name) ?: UINT32_MAX;
		pair_map_set(&suppressor->rule_by_name, (uintptr_t)name, is_function, rule);
	}
	return rule;
}

static uint32_t test_frame(const struct frame *frame, void *context)
{
	struct suppressor *suppressor = context;
	uint32_t by_function = rule_for_name(suppressor, frame->function, true);
	uint32_t by_file = rule_for_name(suppressor, frame->file, false);
	uint32_t by_module = rule_for_name(suppressor, frame->module, false);
	uint32_t first = MIN(by_function, MIN(by_file, by_module));
	return first != UINT32_MAX ? first : pair_map_get(&suppressor->rule_by_function, (uintptr_t)frame->function, 0);
}

static void gather_patterns(struct suppressor *suppressor, struct profile *profile, const struct load_options *options)
{
	const struct suppressions *given = options->suppressions;
	for (size_t i = 0; given && i < given->patterns.count; i++)
		suppressions_add(&suppressor->suppressions, given->patterns.items[i], strlen(given->patterns.items[i]));
	for (size_t i = 0; given && i < given->warnings.count; i++)
		profile_add_note(profile, true, "%s", given->warnings.items[i]);
	const struct record_reader *records = suppressor->records;
	for (size_t i = 0; !options->no_embedded_suppressions && i < records->suppressions.count; i++) {
		/* KDE's reader takes them with "leak:"; a bare pattern is plain enough too. */
		const char *line = records->suppressions.items[i];
		if (!suppressions_add_line(&suppressor->suppressions, line, strlen(line)))
			suppressions_add(&suppressor->suppressions, line, strlen(line));
	}
	suppressor->shorter_patterns = must_calloc(suppressor->suppressions.patterns.count, sizeof(char *));
	for (size_t i = 0; i < suppressor->suppressions.patterns.count; i++)
		suppressor->shorter_patterns[i] = without_sanitizer_prefix(suppressor->suppressions.patterns.items[i]);
}

static void match_unrecorded_names(struct suppressor *suppressor, struct profile *profile)
{
	const struct record_reader *records = suppressor->records;
	for (size_t i = 0; i < records->aliases.count; i++) {
		uint32_t rule = rule_for_function(suppressor, records->aliases.items[i].name);
		if (!rule)
			continue;
		const char *function = record_reader_string(records, records->aliases.items[i].function);
		pair_map_set(&suppressor->rule_by_function,
			     (uintptr_t)profile_intern(profile, function, strlen(function)), 0, rule);
	}
	for (enum allocator_entry entry = 0; entry < ENTRY_COUNT; entry++)
		for (size_t i = 0; i < ARRAY_LENGTH(*entry_names) && entry_names[entry][i]; i++)
			suppressor->rule_by_entry[entry] =
				suppressor->rule_by_entry[entry]
					?: rule_for_function(suppressor, entry_names[entry][i]);
}

static void match_owners(struct suppressor *suppressor, const struct search_results *search)
{
	uint32_t *rules = suppressor->rule_by_owners = must_calloc(search->owner_sets.count + 1, sizeof *rules);
	for (size_t i = 0; i < search->owner_sets.count; i++) {
		const struct owner_union *set = &search->owner_sets.items[i];
		rules[i + 1] = (set->trace ? suppressor_rule(suppressor, set->row, set->trace) : 0) ?: rules[set->first] ?: rules[set->second];
	}
}

/* A trace ends in one call, so all its allocation infos have the same entry. */
static void match_entries(struct suppressor *suppressor)
{
	const struct record_reader *records = suppressor->records;
	bool any_matches = false;
	for (enum allocator_entry entry = 0; entry < ENTRY_COUNT; entry++)
		any_matches |= suppressor->rule_by_entry[entry] != 0;
	for (size_t i = 0; any_matches && i < records->infos.count; i++) {
		uint32_t rule = suppressor->rule_by_entry[records->infos.items[i].entry];
		if (rule && records->infos.items[i].trace)
			pair_map_set(&suppressor->rule_by_trace, records->infos.items[i].trace, 0, rule);
	}
}

void suppressor_init(struct suppressor *suppressor, const struct tally *tally)
{
	*suppressor = (struct suppressor){ .profile = tally->profile, .records = &tally->records };
	gather_patterns(suppressor, tally->profile, tally->options);
	suppressor->matcher = matcher_make(tally->profile, test_frame, suppressor);
	match_unrecorded_names(suppressor, tally->profile);
	/* With many files in one profile, few of its stacks are this one's. */
	if (tally->records.trace_frames >= tally->profile->stacks.count / 2)
		matcher_find_all(&suppressor->matcher);
	match_entries(suppressor);
	match_owners(suppressor, &tally->search);
}

void suppressor_deinit(struct suppressor *suppressor)
{
	for (size_t i = 0; i < suppressor->suppressions.patterns.count; i++)
		free(suppressor->shorter_patterns[i]);
	free(suppressor->shorter_patterns);
	suppressions_deinit(&suppressor->suppressions);
	matcher_deinit(&suppressor->matcher);
	pair_map_deinit(&suppressor->rule_by_name);
	pair_map_deinit(&suppressor->rule_by_function);
	pair_map_deinit(&suppressor->rule_by_trace);
	free(suppressor->rule_by_owners);
}

static uint32_t rule_for_exception_pool(const struct suppressor *suppressor, const struct row *row)
{
	if (row->has_own_line || !row_is_exception_pool(suppressor->profile, row))
		return 0;
	for (size_t i = 0; i < suppressor->suppressions.patterns.count; i++)
		if (strcmp(suppressor->suppressions.patterns.items[i], EXCEPTION_POOL_PATTERN) == 0)
			return i + 1;
	return 0;
}

uint32_t suppressor_rule(struct suppressor *suppressor, uint32_t row, uint32_t trace)
{
	if (!suppressor->suppressions.patterns.count)
		return 0;
	return pair_map_get(&suppressor->rule_by_trace, trace, 0)
		       ?: matcher_find(&suppressor->matcher, suppressor->profile->rows.items[row].stack) ?: rule_for_exception_pool(suppressor, &suppressor->profile->rows.items[row]);
}
