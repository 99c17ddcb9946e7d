/* Built with -DJEMALLOC, -DTCMALLOC or -DMIMALLOC. Right answer, as calls / leaked bytes: kept 1 / 1001, aligned 1 /
 * 1024, resized 2 / 50003, returned 2 / 0, copied 1 / 6. With none of them, it checks that no such entry seems to
 * exist. */
#include <string.h>

#include "sites.h"

#if defined(JEMALLOC)
#include <jemalloc/jemalloc.h>
#define GET(size) mallocx(size, 0)
#define GET_ALIGNED(size) mallocx(size, MALLOCX_ALIGN(256))
#define RESIZE(block, size) rallocx(block, size, 0)
#define PUT(block, size) sdallocx(block, size, 0)
#elif defined(TCMALLOC)
#include <gperftools/tcmalloc.h>
#define GET(size) tc_malloc(size)
#define GET_ALIGNED(size) tc_memalign(256, size)
#define RESIZE(block, size) tc_realloc(block, size)
#define PUT(block, size) tc_free_sized(block, size)
#elif defined(MIMALLOC)
#include <mimalloc.h>
#define GET(size) mi_zalloc(size)
#define GET_ALIGNED(size) mi_heap_malloc_aligned(mi_heap_get_default(), size, 256)
#define RESIZE(block, size) mi_reallocn(block, 1, size)
#define PUT(block, size) mi_free_size(block, size)
#else
#define GET(size) malloc(size)
#define GET_ALIGNED(size) aligned_alloc(256, size)
#define RESIZE(block, size) realloc(block, size)
#define PUT(block, size) free(block)
#define PLAIN
extern void sdallocx(void *block, size_t size, int flags) __attribute__((weak));
#endif

static const char *volatile text = "hello";

OWN_FRAME void kept(void)
{
	sink = GET(1001);
}

OWN_FRAME void aligned(void)
{
	sink = GET_ALIGNED(1024);
}

OWN_FRAME void resized(void)
{
	sink = GET(16);
	sink = RESIZE(sink, 50003);
}

OWN_FRAME void returned(void)
{
	sink = malloc(300);
	PUT(sink, 300);
	sink = GET(8 << 20);
	free(sink);
}

OWN_FRAME void copied(void)
{
	sink = strdup(text);
}

int main(void)
{
	kept();
	aligned();
	resized();
	returned();
	copied();
#ifdef PLAIN
	REQUIRE(!sdallocx);
#endif
	return 0;
}
