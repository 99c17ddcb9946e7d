/* One function per C allocator entry. Right answer, as calls/leaked bytes:
 * via_malloc 1/1001, _malloc_zero 1/0, _calloc 1/1002, _realloc_null 1/1003, _realloc_grow 2/200004, _realloc_shrink
 * 2/1005, _realloc_zero 1/0, _realloc_fail 1/1007, _reallocarray 2/1008, _posix_memalign 1/1009, _aligned_alloc 1/1024,
 * _memalign 1/1011, _valloc 1/1012, _pvalloc 1/1013 (as requested), _strdup 1/1014, _strndup 1/1015, _failures 0/0,
 * _memalign_freed 1/0. Prints OK. */
#define _GNU_SOURCE
#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SITE __attribute__((noipa)) static void
#define CHECK(c) \
	do { \
		if (!(c)) { \
			printf("FAIL line %d\n", __LINE__); \
			failed = 1; \
		} \
	} while (0)

static void *volatile sink;
static void *volatile null;
static volatile size_t huge = SIZE_MAX / 2, zero;
static char text[2000];
static int failed;

SITE via_malloc(void)
{
	sink = malloc(1001);
}
SITE via_malloc_zero(void)
{
	sink = malloc(zero);
}
SITE via_calloc(void)
{
	sink = calloc(3, 334);
}
SITE via_realloc_null(void)
{
	sink = realloc(null, 1003);
}
SITE via_realloc_grow(void)
{
	sink = malloc(16);
	sink = realloc(sink, 200004);
}
SITE via_realloc_shrink(void)
{
	sink = malloc(9000);
	sink = realloc(sink, 1005);
}
SITE via_realloc_zero(void)
{
	sink = malloc(1006);
	sink = realloc(sink, zero);
	CHECK(!sink);
}
SITE via_reallocarray(void)
{
	sink = reallocarray(null, 2, 8);
	sink = reallocarray(sink, 4, 252);
}
SITE via_aligned_alloc(void)
{
	sink = aligned_alloc(64, 1024);
	CHECK((uintptr_t)sink % 64 == 0);
}
SITE via_memalign(void)
{
	sink = memalign(128, 1011);
	CHECK((uintptr_t)sink % 128 == 0);
}
SITE via_memalign_freed(void)
{
	sink = memalign(128, 5000);
	free(sink);
	sink = NULL;
}
SITE via_valloc(void)
{
	sink = valloc(1012);
}
SITE via_pvalloc(void)
{
	sink = pvalloc(1013);
}
SITE via_strdup(void)
{
	memset(text, 'x', 1013);
	sink = strdup(text);
}
SITE via_strndup(void)
{
	memset(text, 'x', 1999);
	sink = strndup(text, 1014);
}

SITE via_realloc_fail(void)
{
	sink = malloc(1007);
	errno = 0;
	sink = realloc(sink, huge);
	CHECK(!sink && errno == ENOMEM);
}

SITE via_posix_memalign(void)
{
	void *p = NULL;
	CHECK(posix_memalign(&p, 256, 1009) == 0 && (uintptr_t)p % 256 == 0);
	sink = p;
}

SITE via_failures(void)
{
	void *p = NULL;
	errno = 0;
	sink = malloc(huge);
	CHECK(!sink && errno == ENOMEM);
	errno = 0;
	sink = calloc(huge, 4);
	CHECK(!sink && errno == ENOMEM);
	errno = 0;
	sink = reallocarray(null, huge, 4);
	CHECK(!sink && errno == ENOMEM);
	CHECK(posix_memalign(&p, 3, 100) == EINVAL);
	free(null);
}

int main(void)
{
	via_malloc();
	via_malloc_zero();
	via_calloc();
	via_realloc_null();
	via_realloc_grow();
	via_realloc_shrink();
	via_realloc_fail();
	via_reallocarray();
	via_posix_memalign();
	via_aligned_alloc();
	via_memalign();
	via_valloc();
	via_pvalloc();
	via_strdup();
	via_strndup();
	via_failures();
	via_memalign_freed();
	via_realloc_zero();
	puts(failed ? "FAIL" : "OK");
	return failed;
}
