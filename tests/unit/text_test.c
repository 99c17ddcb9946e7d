/* Units, escapes and paths. */
#include <setjmp.h>
#include <stdarg.h>

#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/base/units.h"

#include <cmocka.h>

static void figures_are_formatted(UNUSED void **state)
{
	assert_string_equal(format_bytes(999).text, "999 B");
	assert_string_equal(format_bytes(-1500).text, "-1.50 kB");
	assert_string_equal(format_bytes(999999).text, "1.00 MB");
	assert_string_equal(format_bytes(INT64_MAX).text, "9.22 EB");
	assert_string_equal(format_count(-123456).text, "-123,456");
	assert_string_equal(format_duration(125000).text, "2m05s");
}

static void figures_are_parsed(UNUSED void **state)
{
	uint64_t value;
	assert_true(parse_bytes("1.5 MB", &value) && value == 1500000);
	assert_true(parse_bytes("512kib", &value) && value == 524288);
	assert_true(parse_duration("1m30s", &value) && value == 90000);
	assert_true(parse_duration("0.25", &value) && value == 250);
	const char *wrong[] = { "", "-1", "0x10", "inf", "1e3", "1,5", "12 parsecs", "99999999999999999999" };
	for (size_t i = 0; i < ARRAY_LENGTH(wrong); i++)
		assert_false(parse_bytes(wrong[i], &value) || parse_duration(wrong[i], &value));
}

static void names_stay_text(UNUSED void **state)
{
	AUTO_FREE char *terminal = escape_for_terminal("é\033[2J\xc2\x9b\xff");
	assert_string_equal(terminal, "é\\x1b[2J\\xc2\\x9b\\xff");
	AUTO_FREE char *shell = escape_for_shell("it's $HOME");
	assert_string_equal(shell, "'it'\\''s $HOME'");
	AUTO_FREE char *json = NULL;
	size_t length;
	FILE *out = open_memstream(&json, &length);
	write_json_string(out, "</script>\"\n\xed\xa0\x80");
	fclose(out);
	assert_string_equal(json, "\"\\u003c/script>\\\"\\u000a\\ufffd\\ufffd\\ufffd\"");
}

static void paths_lose_their_detours(UNUSED void **state)
{
	const char *cases[][2] = { { "/usr/bin/../lib/a/../b.so", "/usr/lib/b.so" },
				   { "/a/b/.//../c", "/a/c" },
				   { "a/../../b/../c", "../c" },
				   { "./../a", "./../a" },
				   { "/a/..b/../c..", "/a/c.." } };
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		AUTO_FREE char *direct = path_without_detours(cases[i][0]);
		assert_string_equal(direct, cases[i][1]);
	}
	assert_null(path_without_detours("../a/b"));
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(figures_are_formatted),
					    cmocka_unit_test(figures_are_parsed), cmocka_unit_test(names_stay_text),
					    cmocka_unit_test(paths_lose_their_detours) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
