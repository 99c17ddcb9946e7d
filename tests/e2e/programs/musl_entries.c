/* Calls the entries that musl builds on others, and checks that they still do what they should. */
#define _GNU_SOURCE
#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define SITE __attribute__((noipa)) static
#define REQUIRE(condition) ((condition) ? (void)0 : (puts(#condition), exit(1)))

static void *volatile kept;
static volatile size_t too_many = SIZE_MAX / 2;

static void require_zeros(const volatile char *block, size_t size)
{
	for (size_t i = 0; i < size; i++)
		REQUIRE(block[i] == 0);
}

SITE void via_calloc(void)
{
	require_zeros(kept = calloc(100, 1000), 100000);
}

SITE void via_memalign(void)
{
	REQUIRE((uintptr_t)(kept = memalign(256, 2000)) % 256 == 0);
}

SITE void via_posix_memalign(void)
{
	void *block;
	REQUIRE(posix_memalign(&block, 4, 10) == EINVAL && posix_memalign(&block, 24, 10) == EINVAL);
	REQUIRE(posix_memalign(&block, 512, 3000) == 0 && (uintptr_t)block % 512 == 0);
}

SITE void via_valloc(void)
{
	REQUIRE((uintptr_t)(kept = valloc(4000)) % 4096 == 0);
}

static long page_faults(void)
{
	struct rusage usage;
	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_minflt;
}

int main(void)
{
	for (size_t size = 1; size < 1000000; size += size / 2 + 1) {
		free(memset(kept = malloc(size), 0xff, size));
		require_zeros(kept = calloc(1, size), size);
		free(memset(kept, 0xff, size));
	}
	REQUIRE(!(kept = calloc(too_many, 4)) && errno == ENOMEM);
	long before = page_faults();
	free(kept = calloc(1, 1 << 28));
	REQUIRE(page_faults() - before < 100);
	via_calloc();
	via_calloc();
	via_memalign();
	via_posix_memalign();
	via_valloc();
}
