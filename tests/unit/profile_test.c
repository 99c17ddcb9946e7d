#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* common/base/error.h has its own. */

#include "analyze/profile/profile.h"
#include "analyze/profile/suppressions.h"
#include "analyze/report/screen.h"
#include "common/base/cleanup.h"
#include "common/base/wrappers.h"
#include "common/format/lines.h"

static void patterns_match_as_in_leak_sanitizer(UNUSED void **state)
{
	static const struct {
		const char *pattern, *text;
		bool matches;
	} cases[] = { { "bar", "foobarbaz", true }, { "^bar", "foobar", false },     { "^foo", "foobar", true },
		      { "foo$", "foobar", false },  { "foo$", "foofoo", true },      { "^a*c$", "abcbc", true },
		      { "a*b*c", "acb", false },    { "^ab$", "abab", false },       { "ab*", "ab", true },
		      { "ab*b", "ab", false },      { "lib*.so", "/libz.so", true }, { "*", "", false },
		      { "ab*$", "ab", true },       { "ab*$$", "ab", false } };
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		assert_int_equal(suppression_matches(cases[i].pattern, cases[i].text), cases[i].matches);
}

static void names_that_resemble_wrappers_are_sites(UNUSED void **state)
{
	static const char *const names[] = { "malloc_heavy_job",
					     "strdup_all",
					     "mystd::grow()",
					     "std_dev",
					     "Heap::malloc_trim()",
					     "Table<os::malloc (int)>::fill()",
					     "load(Pool::malloc (int))",
					     "core::Engine::load()",
					     "std::vector<int> load<int>(char const*)",
					     "operator+(Big, Big)",
					     "<app::Tree as core::clone::Clone>::clone",
					     "" };
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		assert_false(is_allocator_wrapper(names[i], "app.cpp"));
}

static void binds_allocating_functions_are_wrappers(UNUSED void **state)
{
	assert_true(is_allocator_wrapper("isc__mem_get", ""));
	assert_true(is_allocator_wrapper("isc__mempool_get", ""));
	assert_false(is_allocator_wrapper("isc__mem_create", ""));
}

static void allocating_members_of_any_class_are_wrappers(UNUSED void **state)
{
	static const char *const names[] = { "os::malloc(unsigned long, MEMFLAGS)",
					     "v8::Malloced::operator new[](unsigned long)",
					     "(anonymous namespace)::Pool<a::b>::realloc(void*, int)" };
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		assert_true(is_allocator_wrapper(names[i], "app.cpp"));
}

static void shortening_drops_only_arguments(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "ns::Map<int, Pair<a, b> >::find(int (*)(char)) const", "ns::Map<>::find() const" },
		{ "(anonymous namespace)::run(int)", "(anonymous namespace)::run()" },
		{ "operator<<(Out&, List<int>)", "operator<<()" },
		{ "<Vec<T> as Clone>::clone", "<Vec<> as Clone>::clone" },
		{ "shop.Cart!(List!(int)).Cart.add(int)", "shop.Cart!().Cart.add()" },
		{ "call<fn() -> u8>", "call<>" },
		{ "cut<short", "cut<short" },
	};
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		AUTO_FREE char *shortened = shorten_function(cases[i][0]);
		assert_string_equal(shortened, cases[i][1]);
	}
}

static void names_lose_return_types_and_outer_scopes(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "std::string fmt::v9::format<int>(int&&)", "fmt::v9::format<>()" },
		{ "decltype ((f({parm#1})),((void)())) a::b::call<int>(int) const", "b::call<>() const" },
		{ "<app::Order as core::clone::Clone>::clone", "<app::Order as core::clone::Clone>::clone" },
		{ "[stack cut]", "[stack cut]" },
		{ "::", "::" },
	};
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		AUTO_FREE char *shortened = name_without_scopes(cases[i][0]);
		assert_string_equal(shortened, cases[i][1]);
	}
}

static void only_copies_of_the_own_class_are_memberwise(UNUSED void **state)
{
	assert_true(name_is_memberwise("a::Box<b::C>::Box(a::Box<b::C> const&)"));
	assert_true(name_is_memberwise("Order::operator=(Order&&)"));
	assert_false(name_is_memberwise("Order::Order(OrderId const&)"));
	assert_false(name_is_memberwise("Order::merge(Order const&)"));
	assert_false(name_is_memberwise("Order::clone()"));
}

static void a_long_timeline_keeps_its_ends_and_its_spike(UNUSED void **state)
{
	AUTO(timeline_deinit) struct timeline timeline = { 0 };
	for (uint64_t ms = 0; ms <= 1000000; ms += 10)
		timeline_add(&timeline,
			     &(struct timeline_point){ .ms = ms, .live = 1, .highest = ms == 7770 ? 99 : 1 });
	int64_t highest = 0;
	for (size_t i = 0; i < timeline.points.count; i++)
		highest = MAX(highest, timeline.points.items[i].highest);
	assert_in_range(timeline.points.count, TIMELINE_POINT_LIMIT / 2, TIMELINE_POINT_LIMIT);
	assert_int_equal(timeline.points.items[0].ms, 0);
	assert_int_equal(timeline.points.items[timeline.points.count - 1].ms, 1000000);
	assert_int_equal(highest, 99);
}

static void a_thinned_history_stays_exact_at_its_points(UNUSED void **state)
{
	AUTO(history_deinit) struct history history = { 0 };
	for (uint64_t ms = 1; ms <= 5000; ms++) {
		*ARRAY_APPEND(&history.changes) = (struct history_change){ .bytes = 3, .row = ms % 2 };
		history_close_point(&history, ms);
		history_thin_out(&history, 2);
	}
	assert_in_range(history.points.count, 2, HISTORY_POINT_LIMIT);
	int64_t live[2] = { 0 };
	for (size_t point = 0; point < history.points.count; point++) {
		history_apply(&history, point, live);
		assert_int_equal(live[0], history.points.items[point].ms / 2 * 3);
	}
	assert_int_equal(live[1], 7500);
}

static void lines_are_whole_however_the_text_is_split(UNUSED void **state)
{
	static const char text[] = "one\n\nthree is longer\nfour\nrest";
	for (size_t step = 1; step < sizeof text; step++) {
		AUTO(lines_deinit) struct lines lines = { 0 };
		AUTO(buffer_deinit) struct buffer seen = { 0 };
		struct error err;
		for (size_t at = 0; at < strlen(text); at += step) {
			lines_feed(&lines, text + at, MIN(step, strlen(text) - at));
			for (struct cursor run; lines_next(&lines, &run, &err) && cursor_left(&run);)
				buffer_printf(&seen, "%.*s", (int)cursor_left(&run), run.pos);
		}
		assert_string_equal(seen.bytes, "one\n\nthree is longer\nfour\n");
		assert_true(lines_has_partial(&lines));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(patterns_match_as_in_leak_sanitizer),
		cmocka_unit_test(names_that_resemble_wrappers_are_sites),
		cmocka_unit_test(binds_allocating_functions_are_wrappers),
		cmocka_unit_test(allocating_members_of_any_class_are_wrappers),
		cmocka_unit_test(shortening_drops_only_arguments),
		cmocka_unit_test(names_lose_return_types_and_outer_scopes),
		cmocka_unit_test(only_copies_of_the_own_class_are_memberwise),
		cmocka_unit_test(a_long_timeline_keeps_its_ends_and_its_spike),
		cmocka_unit_test(a_thinned_history_stays_exact_at_its_points),
		cmocka_unit_test(lines_are_whole_however_the_text_is_split),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
