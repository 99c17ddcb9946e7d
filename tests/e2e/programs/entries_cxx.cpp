// build: -std=c++17
// One call per function. Leaked bytes: via_new 2001, via_new_array 2002, via_new_nothrow 2003, via_new_array_nothrow
// 2004, via_new_aligned 2048, via_new_array_aligned 2112, via_new_aligned_nothrow 2176, via_new_aligned_odd 2005 (as
// requested). via_delete_sized, via_delete_array, via_delete_aligned: 1 call, 0 leaked. via_new_fail: 0 leaked. Prints
// OK.
#include <cstdint>
#include <cstdio>
#include <new>

#define SITE extern "C" __attribute__((noipa)) void

static void *volatile sink;
static volatile std::size_t huge = SIZE_MAX / 4;
static constexpr std::align_val_t line{ 64 };
static bool threw;

SITE via_new()
{
	sink = operator new(2001);
}
SITE via_new_array()
{
	sink = new char[2002];
}
SITE via_new_nothrow()
{
	sink = operator new(2003, std::nothrow);
}
SITE via_new_array_nothrow()
{
	sink = new (std::nothrow) char[2004];
}
SITE via_new_aligned()
{
	sink = operator new(2048, line);
}
SITE via_new_array_aligned()
{
	sink = operator new[](2112, line);
}
SITE via_new_aligned_nothrow()
{
	sink = operator new(2176, line, std::nothrow);
}
SITE via_new_aligned_odd()
{
	sink = operator new(2005, line);
}
SITE via_delete_sized()
{
	sink = operator new(3001);
	operator delete(sink, 3001);
}
SITE via_delete_array()
{
	sink = new char[3002];
	delete[] static_cast<char *>(sink);
}
SITE via_delete_aligned()
{
	sink = operator new(3072, line);
	operator delete(sink, 3072, line);
}

SITE via_new_fail()
{
	try {
		sink = operator new(huge);
	} catch (const std::bad_alloc &) {
		threw = true;
	}
}

int main()
{
	via_new();
	via_new_array();
	via_new_nothrow();
	via_new_array_nothrow();
	via_new_aligned();
	via_new_array_aligned();
	via_new_aligned_nothrow();
	via_new_aligned_odd();
	via_delete_sized();
	via_delete_array();
	via_delete_aligned();
#ifdef NO_FAILING_NEW // mimalloc's C build aborts instead of throwing
	threw = true;
#else
	via_new_fail();
#endif
	std::puts(threw ? "OK" : "FAIL");
	return !threw;
}
