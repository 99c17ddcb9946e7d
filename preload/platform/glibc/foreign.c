/* Keeps a program of musl as it was, although this library's exports have come before musl's; see libc_is_foreign(). No
 * look-up here can fail, so none allocates or leaves an error for dlerror(). */
#include <errno.h>

#include "common/base/macros.h"
#include "preload/platform/image.h"

LIBC_MAY_LACK(dlopen);
LIBC_MAY_LACK(dlsym);

static void *(*real_valloc)(size_t bytes);

/* musl has none, but a program that asks by a weak reference finds ours. */
static void *allocate_pages(size_t bytes)
{
	return real_valloc(MAX(bytes, ALIGN_UP(bytes, machine_page_bytes())));
}

static void *refuse_block(void)
{
	errno = ENOMEM;
	return NULL;
}

static int refuse_with_code(void)
{
	return ENOMEM;
}

static bool is_replaced(const char *name)
{
	return !image_is_own_code((uintptr_t)dlsym(RTLD_DEFAULT, name)) ||
	       dlsym(RTLD_NEXT, name) != dlsym(dlopen("libc.so", RTLD_LAZY), name);
}

void *libc_find_foreign_function(const char *name)
{
	if (strcmp(name, "pvalloc") == 0) {
		real_valloc = libc_find_foreign_function("valloc");
		return allocate_pages;
	}
	/* musl refuses aligned blocks beside another malloc, unless that has its own. It takes ours for that. */
	if ((strstr(name, "align") || strcmp(name, "valloc") == 0) && is_replaced("malloc") &&
	    !is_replaced("aligned_alloc"))
		return strcmp(name, "posix_memalign") == 0 ? (void *)refuse_with_code : (void *)refuse_block;
	/* The loader goes by its caller to tell what comes next, so this must be no tail call. Since 1.2.4, musl knows
	 * mmap64 only while it loads a program. */
	void *volatile function = dlsym(RTLD_NEXT, strcmp(name, "mmap64") == 0 ? "mmap" : name);
	return function;
}
