#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/format/part_name.h"

static void a_name_gives_back_its_fields(UNUSED void **state)
{
	struct part_name written = { 1799118000023, "python3.11", 4242, 0xf3a9c01b2d7, 3, 18 }, read;
	AUTO_FREE char *text = part_name_format(&written);
	assert_string_equal(text, "20270105T030000.023Z.python3.11.4242.0f3a9c01b2d7-3-18.zst");
	assert_true(part_name_parse(text, &read));
	assert_memory_equal(&read, &written, sizeof read);
}

static void other_names_are_not_ours(UNUSED void **state)
{
	static const char *const names[] = { "",
					     "app.zst",
					     "20270105T030000.",
					     "20270105T030000.023Z.zst",
					     "20270105T030000.023Z.app.1.0f3a9c01b2d7-3-18.zst.saved",
					     "20270105T030000.023Z.app.1.0f3a9c01b2d7-3-18 copy.zst",
					     "20270105T030000.023Z.app.1.0f3a9c01b2d7-3.zst",
					     "20270231T030000.023Z.app.1.0f3a9c01b2d7-3-18.zst",
					     "old-20270105T030000.023Z.app.1.0f3a9c01b2d7-3-18.zst" };
	struct part_name name;
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		assert_false(part_name_parse(names[i], &name));
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(a_name_gives_back_its_fields),
					    cmocka_unit_test(other_names_are_not_ours) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
