/* A file of suppressions, then a NUL, then a name. Each match is checked against a slow, plain matcher. */
#include "analyze/profile/suppressions.h"
#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "tests/fuzz/support.h"

enum { NAME_BYTES = 64 };

static bool matches_plainly(const char *pattern, const char *name)
{
	size_t length = strlen(name), pattern_length = strlen(pattern);
	bool tied_to_start = *pattern == '^', tied_to_end = pattern[pattern_length - 1] == '$';
	bool can_reach[NAME_BYTES + 1];
	for (size_t i = 0; i <= length; i++)
		can_reach[i] = !i || !tied_to_start;
	for (size_t at = tied_to_start; at < pattern_length - tied_to_end; at++) {
		if (pattern[at] == '*') {
			for (size_t i = 1; i <= length; i++)
				can_reach[i] |= can_reach[i - 1];
		} else {
			for (size_t i = length; i > 0; i--)
				can_reach[i] = can_reach[i - 1] && name[i - 1] == pattern[at];
			can_reach[0] = false;
		}
	}
	return length && (tied_to_end ? can_reach[length] : memchr(can_reach, true, length + 1) != NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *text = (const char *)data;
	size_t length = strnlen(text, size), name_at = MIN(length + 1, size);
	AUTO_FREE char *name = must_strndup(text + name_at, MIN(size - name_at, NAME_BYTES));
	AUTO(suppressions_deinit) struct suppressions suppressions = { 0 };
	suppressions_parse(&suppressions, text, length, "input");
	for (size_t i = 0; i < suppressions.patterns.count; i++) {
		const char *pattern = suppressions.patterns.items[i];
		if (suppression_matches(pattern, name) != matches_plainly(pattern, name))
			fuzz_fail("the two matchers disagree");
	}
	return 0;
}
