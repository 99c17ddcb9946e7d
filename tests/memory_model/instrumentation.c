/* The functions that gcc and clang call in code that is compiled with -fsanitize=thread. */
#include "tests/memory_model/instrumentation.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common/base/macros.h"
#include "tests/memory_model/memory.h"
#include "tests/memory_model/search.h"

// clang-format off
#define PLAIN(bytes) \
	void __tsan_read##bytes(void *at) { memory_access(at, bytes, false); } \
	void __tsan_write##bytes(void *at) { memory_access(at, bytes, true); } \
	void __tsan_unaligned_read##bytes(void *at) { memory_access(at, bytes, false); } \
	void __tsan_unaligned_write##bytes(void *at) { memory_access(at, bytes, true); }

#define UPDATE(bits, name, kind, argument) \
	uint##bits##_t __tsan_atomic##bits##_##name(void *at, uint##bits##_t value, memory_order how) \
	{ return memory_update(at, (bits) / 8, (struct update){ kind, argument, .order = how }); }

/* A weak exchange is taken to fail only as a strong one does. */
#define COMPARE_EXCHANGE(bits, name) \
	bool __tsan_atomic##bits##_##name(void *at, uint##bits##_t *expected, uint##bits##_t value, memory_order how, \
					  memory_order otherwise) \
	{ \
		uint##bits##_t wanted = *expected; \
		return (*expected = __tsan_atomic##bits##_compare_exchange_val(at, wanted, value, how, otherwise)) == wanted; \
	}

#define ATOMIC(bits) \
	uint##bits##_t __tsan_atomic##bits##_load(void *at, memory_order how) { return memory_load(at, (bits) / 8, how); } \
	void __tsan_atomic##bits##_store(void *at, uint##bits##_t value, memory_order how) \
	{ memory_store(at, (bits) / 8, value, how); } \
	uint##bits##_t __tsan_atomic##bits##_compare_exchange_val(void *at, uint##bits##_t expected, \
		uint##bits##_t value, memory_order how, memory_order otherwise) \
	{ return memory_update(at, (bits) / 8, (struct update){ UPDATE_IF_EQUAL, value, how, expected, otherwise }); } \
	COMPARE_EXCHANGE(bits, compare_exchange_strong) COMPARE_EXCHANGE(bits, compare_exchange_weak) \
	UPDATE(bits, exchange, UPDATE_EXCHANGE, value) UPDATE(bits, fetch_add, UPDATE_ADD, value) \
	UPDATE(bits, fetch_sub, UPDATE_ADD, -(uint64_t)value) UPDATE(bits, fetch_and, UPDATE_AND, value) \
	UPDATE(bits, fetch_or, UPDATE_OR, value)

PLAIN(1) PLAIN(2) PLAIN(4) PLAIN(8) PLAIN(16)
ATOMIC(8) ATOMIC(16) ATOMIC(32) ATOMIC(64)

void __tsan_read_range(void *at, size_t bytes) { memory_access(at, bytes, false); }
void __tsan_write_range(void *at, size_t bytes) { memory_access(at, bytes, true); }
void *__tsan_memcpy(void *to, const void *from, size_t bytes) { return model_memmove(to, from, bytes); }
void *__tsan_memmove(void *to, const void *from, size_t bytes) { return model_memmove(to, from, bytes); }
void *__tsan_memset(void *to, int value, size_t bytes) { return model_memset(to, value, bytes); }
void __tsan_atomic_thread_fence(memory_order how) { memory_fence(how); }
void __tsan_atomic_signal_fence(UNUSED memory_order how) {}
void __tsan_func_entry(UNUSED void *caller) {}
void __tsan_func_exit(void) {}
void __tsan_init(void) {}
// clang-format on

void *model_memmove(void *to, const void *from, size_t bytes)
{
	memory_access(from, bytes, false);
	memory_access(to, bytes, true);
	return memmove(to, from, bytes);
}

void *model_memset(void *to, int value, size_t bytes)
{
	memory_access(to, bytes, true);
	return memset(to, value, bytes);
}

/* No call counts as a barrier. Mappings and the time stay as they are, so that every run starts alike. */
long model_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	if (search_thread == MODEL_NO_THREAD)
		return machine_syscall(number, a, b, c, d, e, f);
	switch (number) {
	case SYS_futex:
		if ((b & FUTEX_CMD_MASK) == FUTEX_WAIT)
			model_wait((void *)a, c);
		else
			model_wake((void *)a);
		return 0;
	case SYS_munmap:
	case SYS_madvise:
		memory_give_back((void *)a, b, number == SYS_munmap);
		return 0;
	case SYS_mmap:
		if (!(d & MAP_FIXED))
			model_fail("memory is mapped during a run");
		return a;
	case SYS_clock_gettime:
	case SYS_rt_sigprocmask:
		return 0;
	default:
		return machine_syscall(number, a, b, c, d, e, f);
	}
}
