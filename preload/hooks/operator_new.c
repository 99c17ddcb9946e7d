/* C++'s operators. Those of libstdc++ and libc++ end in malloc and free; an allocator's own do not. */
#include "preload/hooks/allocation.h"

#define NEW_LIKE(name) \
	HOOK(HOOK_ALLOCATOR, void *, name, size_t size, const void *nothrow) \
	{ \
		ALLOCATE(WIRE_NEW | CALL_UNWRITTEN, 0, size, REAL(name)(size, nothrow)); \
	}

#define ALIGNED_NEW_LIKE(name) \
	HOOK(HOOK_ALLOCATOR, void *, name, size_t size, size_t alignment, const void *nothrow) \
	{ \
		ALLOCATE(WIRE_NEW | CALL_UNWRITTEN, alignment, size, REAL(name)(size, alignment, nothrow)); \
	}

#define DELETE_LIKE(name) FREE_LIKE(HOOK, HOOK_ALLOCATOR, name)

#define OPERATORS(new, delete) \
	NEW_LIKE(new) \
	NEW_LIKE(new##RKSt9nothrow_t) \
	ALIGNED_NEW_LIKE(new##St11align_val_t) \
	ALIGNED_NEW_LIKE(new##St11align_val_tRKSt9nothrow_t) \
	DELETE_LIKE(delete) \
	DELETE_LIKE(delete##m) \
	DELETE_LIKE(delete##RKSt9nothrow_t) \
	DELETE_LIKE(delete##St11align_val_t) \
	DELETE_LIKE(delete##mSt11align_val_t) \
	DELETE_LIKE(delete##St11align_val_tRKSt9nothrow_t)

// clang-format off
OPERATORS(_Znwm, _ZdlPv)
OPERATORS(_Znam, _ZdaPv)

/* The runtime's other forms call the two below, which round the size up. Making their first try for them keeps the
 * size as it was requested, and saves a frame. If that fails, the real one runs the new-handler or throws. */
static void *try_malloc(size_t size)
// clang-format on
{
	static void *(*real_malloc)(size_t);
	if (UNLIKELY(!real_malloc))
		real_malloc = hooks_real("malloc");
	return real_malloc(MAX(size, 1));
}

static void *try_aligned_alloc(size_t size, size_t alignment)
{
	static void *(*real_aligned_alloc)(size_t, size_t);
	if (UNLIKELY(!real_aligned_alloc))
		real_aligned_alloc = hooks_real("aligned_alloc");
	alignment = MAX(alignment, sizeof(void *));
	if (alignment & (alignment - 1) || size > SIZE_MAX - alignment)
		return NULL;
	return real_aligned_alloc(alignment, ALIGN_UP(MAX(size, 1), alignment));
}

#define TRY_FIRST(alignment, first_try, real_call) \
	do { \
		struct thread *thread = recorder_thread(); \
		bool wanted = thread && recorder_wants_allocation(thread, size); \
		void *block = first_try; \
		if (wanted) \
			block = note_inline(thread, block, size, recorder_call(WIRE_NEW | CALL_UNWRITTEN, alignment), \
					    CALL_FRAME); \
		KEEP_FRAME(); \
		return LIKELY(block) ? block : (real_call); \
	} while (0)

HOOK_AS(HOOK_CXX_RUNTIME, "_Znwm", void *, runtime_new, size_t size)
{
	TRY_FIRST(0, try_malloc(size), REAL(runtime_new)(size));
}

HOOK_AS(HOOK_CXX_RUNTIME, "_ZnwmSt11align_val_t", void *, runtime_aligned_new, size_t size, size_t alignment)
{
	TRY_FIRST(alignment, try_aligned_alloc(size, alignment), REAL(runtime_aligned_new)(size, alignment));
}
