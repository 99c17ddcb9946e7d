/* musl's calloc calls malloc, and its aligning functions call aligned_alloc, through the same slots as strdup does.
 * Once those are redirected, one call of the program's would pass two hooks. So the outer hooks get real functions of
 * our own, which go straight to the inner real ones. */
#include <errno.h>

#include "preload/platform/hook.h"
#include "preload/platform/system.h"

LIBC_MAY_LACK(_Fork);

static void *(*real_malloc)(size_t size);
static void *(*real_aligned_alloc)(size_t alignment, size_t size);
static bool blocks_are_musls;

static bool is_zero(const uint64_t *words, size_t bytes)
{
	for (size_t i = 0; i < bytes / sizeof *words; i++)
		if (words[i])
			return false;
	return true;
}

/* Pages that the program has not touched must stay so. */
static void clear(char *block, size_t size)
{
	enum { MAPPED_BYTES = 128 << 10 };
	char *first = (char *)ALIGN_UP((uintptr_t)block, machine_page_bytes());
	char *last = (char *)ALIGN_DOWN((uintptr_t)block + size, machine_page_bytes());
	if (size >= MAPPED_BYTES && blocks_are_musls && SYSCALL(SYS_madvise, first, last - first, MADV_DONTNEED) == 0) {
		memset(block, 0, first - block);
		memset(last, 0, block + size - last);
		return;
	}
	for (size_t done = 0, part; done < size; done += part) {
		part = MIN(size - done, MACHINE_MIN_PAGE_BYTES - (uintptr_t)(block + done) % MACHINE_MIN_PAGE_BYTES);
		if (part < MACHINE_MIN_PAGE_BYTES || !is_zero((const uint64_t *)(block + done), part))
			memset(block + done, 0, part);
	}
}

static void *direct_calloc(size_t count, size_t item_bytes)
{
	size_t size;
	if (__builtin_mul_overflow(count, item_bytes, &size)) {
		errno = ENOMEM;
		return NULL;
	}
	void *block = real_malloc(size);
	if (block)
		clear(block, size);
	return block;
}

static int direct_posix_memalign(void **out, size_t alignment, size_t size)
{
	if (alignment < sizeof *out)
		return EINVAL;
	void *block = real_aligned_alloc(alignment, size);
	if (!block)
		return errno;
	*out = block;
	return 0;
}

static void *direct_valloc(size_t size)
{
	return real_aligned_alloc(machine_page_bytes(), size);
}

static struct hook *find_redirected(const char *symbol)
{
	FOR_EACH_HOOK (hook)
		if (hook->scope == HOOK_MALLOC && strcmp(hook->symbol, symbol) == 0)
			return hook->definition && !hooks_is_left_to_entry(hook) ? hook : NULL;
	return NULL;
}

static bool is_musls(const struct hook *hook)
{
	struct image image;
	return hook && image_read(hook->provider, &image) && image_find_symbol(&image, LIBC_TELLTALE);
}

static void replace_real(const char *symbol, void *function)
{
	struct hook *hook = find_redirected(symbol);
	if (is_musls(hook))
		__atomic_store_n(&hook->real, function, __ATOMIC_RELEASE);
}

void libc_bypass_inner_calls(void)
{
	const struct hook *plain = find_redirected("malloc"), *aligned = find_redirected("aligned_alloc");
	/* With an allocator in the program, the inner calls go there and meet no hook. */
	if (hook_setting.allocator_built_in || !plain || !aligned)
		return;
	real_malloc = plain->real;
	real_aligned_alloc = aligned->real;
	blocks_are_musls = is_musls(plain);
	replace_real("calloc", direct_calloc);
	replace_real("memalign", real_aligned_alloc);
	replace_real("posix_memalign", direct_posix_memalign);
	replace_real("valloc", direct_valloc);
}

/* _Fork came with 1.2.2. The allocator before that version cut its aligned blocks out of blocks from malloc. */
const char *libc_shortcoming(void)
{
	return _Fork ? NULL : "its musl is older than 1.2.2, so aligned blocks may count twice and be shown as leaked";
}
