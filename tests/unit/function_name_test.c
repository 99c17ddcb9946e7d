#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/symbols/function_name.h"

static void expect_name(const char *stored, const char *shown)
{
	AUTO_FREE char *name = function_name_for_display(stored);
	assert_string_equal(name, shown);
}

static void demangles_cxx_and_both_rust_schemes(UNUSED void **state)
{
	expect_name("_ZN4text5Index3addEi", "text::Index::add(int)");
	expect_name("_ZN5alloc3vec12Vec$LT$T$GT$4push17h985a1cdf3a531536E", "alloc::vec::Vec<T>::push");
	expect_name("_ZN25_$LT$a..cold..T$u20$b$GT$3new17h985a1cdf3a531536E.llvm.123", "<a::cold::T b>::new");
	expect_name("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar");
}

static void demangles_d(UNUSED void **state)
{
	expect_name("_D4shop4cart1K2goMxFAiZPv", "shop.cart.K.go(int[]) const");
	expect_name("_D4shop4cart__T4CartTiZQi3addMFNbNiiAyaZv.part.0",
		    "shop.cart.Cart!(int).Cart.add(int, immutable(char)[])");
	expect_name("_Dmain", "D main");
	assert_false(function_name_is_mangled("_DllMain"));
}

static void drops_clone_suffixes_and_versions(UNUSED void **state)
{
	expect_name("grow.isra.0", "grow");
	expect_name("grow.part.0.constprop.2.cold", "grow");
	expect_name("_Z4growi.lto_priv.0", "grow(int)");
	expect_name("fopen@@GLIBC_2.2.5", "fopen");
	expect_name("__GI__IO_doallocbuf", "_IO_doallocbuf");
}

static void leaves_other_names_alone(UNUSED void **state)
{
	expect_name("", "");
	expect_name("i", "i");
	expect_name("_Zbroken", "_Zbroken");
	expect_name("_D9broken", "_D9broken");
	expect_name("runtime.partition", "runtime.partition");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(demangles_cxx_and_both_rust_schemes),
		cmocka_unit_test(demangles_d),
		cmocka_unit_test(drops_clone_suffixes_and_versions),
		cmocka_unit_test(leaves_other_names_alone),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
