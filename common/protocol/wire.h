/* What a profiled process and the collector share: a greeting on a socket, then one mapping with a queue (a lane) for
 * each sender, as lanes.h has it. docs/architecture.md has the reasoning. The collector trusts none of it.
 *
 * A lane has one writer and one reader. Its head is stored with release ordering after the records, and its tail once
 * they are no longer needed. All other atomics here are sequentially consistent. */
#pragma once

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/protocol/processor.h"

/* Any change to the layout or meaning of anything in this file takes a new version, since an older library may still be
 * loaded in a process. Only a flag that such a library may ignore needs none. */
#define WIRE_VERSION 16

#define PRELOAD_FILE_NAME "libheaptrack_preload.so"
/* The path of the build for musl is that of the other with this after it. */
#define PRELOAD_MUSL_SUFFIX ".musl"

/* Whether an entry of LD_PRELOAD is the build for glibc, of this heaptrack or of another. */
static inline bool preload_path_is_for_glibc(const char *path, size_t length)
{
	size_t name_length = sizeof PRELOAD_FILE_NAME - 1;
	return length >= name_length &&
	       __builtin_memcmp(path + length - name_length, PRELOAD_FILE_NAME, name_length) == 0;
}

enum { WIRE_EXIT_UNKNOWN = 0x100 };

/* A session is one string: the abstract socket's name, the process's password, the collector's password, a letter for
 * the transport, and the path of a socket file for processes in other network namespaces. */
#define SESSION_VARIABLE "HEAPTRACK_SESSION"

enum {
	SESSION_TOKEN_LENGTH = 24,
	SESSION_PROCESS_PASSWORD_AT = SESSION_TOKEN_LENGTH,
	SESSION_COLLECTOR_PASSWORD_AT = 2 * SESSION_TOKEN_LENGTH,
	SESSION_TRANSPORT_AT = 3 * SESSION_TOKEN_LENGTH,
	SESSION_PATH_AT,
	SESSION_MAX_BYTES = SESSION_PATH_AT + 108,
	/* A collector that makes no progress for this long is given up. */
	WIRE_STALL_SECONDS = 5,
};

/* With the first, a process still takes the FIFO where it cannot have shared memory. */
enum { SESSION_SHARED = 's', SESSION_FIFO = 'f', SESSION_FIFO_IN_SANDBOX = 'x' };

/* What `int heaptrack_attach(const char *session)` returns. */
enum attach_result {
	ATTACH_OK,
	ATTACH_ALREADY_RECORDED,
	ATTACH_THREAD_BUSY, /* From an older library: its thread was stopped inside it, so try another. */
	ATTACH_NO_SOCKET,
	ATTACH_NO_COLLECTOR,
	ATTACH_OTHER_VERSION,
	ATTACH_REFUSED,
	ATTACH_NO_MEMORY,
	ATTACH_BUILT_IN_ALLOCATOR,
	ATTACH_NO_SHARED_FILE, /* From the collector, to a process that should try the FIFO. */
	ATTACH_NO_FIFO,
};

enum { WIRE_MAX_PLANS = 6, WIRE_PLAN_FOR_EXECUTABLE = 1 };

/* The modules whose allocators the process wants to hook (entry_plan.h): an address in each, or 0. The program comes
 * first, and may be WIRE_PLAN_FOR_EXECUTABLE, which stands for /proc/PID/exe. */
struct wire_plan_request {
	uint64_t modules[WIRE_MAX_PLANS];
};

struct wire_hello {
	uint32_t version;
	char password[SESSION_TOKEN_LENGTH];
	struct wire_plan_request plans;
};

/* With ATTACH_OK, the descriptor of the shared file comes along. */
struct wire_welcome {
	uint32_t result;
	char password[SESSION_TOKEN_LENGTH];
	uint32_t plan_bytes; /* Unless 0, a packet with the plans follows. */
};

enum wire_stop_cause {
	WIRE_RUNNING,
	WIRE_STOP_STALLED,
	WIRE_STOP_NO_MEMORY,
	WIRE_STOP_LIMIT,
	WIRE_STOP_SANDBOX,
	WIRE_STOP_LOCKED_MEMORY,
	WIRE_STOP_FIFO_LOST,
	WIRE_STOP_CHILD_KILLED
};

enum {
	WIRE_FOLLOW_CHILDREN = 1,
	WIRE_NATIVE_ONLY = 2,
	WIRE_FIND_LEAKS = 4,
	WIRE_LIBUNWIND = 8,
	WIRE_MAY_TIME = 16,     /* The processors' cycle counters agree, so the collector may set `wants_times`. */
	WIRE_HAS_BARRIER = 32,  /* The kernel has membarrier(), and the process's seccomp filters allow it. */
	WIRE_SHARES_FILES = 64, /* A path means the same to the collector as it did to the process when it joined. */
};

#define WIRE_WHOLE_PAGES(bytes) (((bytes) + WIRE_PAGE_BYTES - 1) / WIRE_PAGE_BYTES * WIRE_PAGE_BYTES)

enum { WIRE_CACHE_LINE = 64, WIRE_FILTER_BYTES = WIRE_WHOLE_PAGES(1 << 15), WIRE_PATH_BYTES = 2048 };

/* A futex. With --find-leaks, a process that is about to end waits until the collector has searched it. */
enum wire_search_state { WIRE_SEARCH_DONE, WIRE_SEARCH_NOT_YET, WIRE_SEARCH_CLAIMED, WIRE_SEARCH_WANTED };

struct wire_leak_search {
	_Atomic uint32_t state;
	int32_t tracer; /* Unless 0, the collector's process id, which the process must allow to trace it. */
	/* The waiting thread, as it was in the code that called exit. The thread pointer is 0 if that is unknown. */
	uint64_t thread_pointer, stack_pointer, preserved[WIRE_PRESERVED_REGISTERS];
};

/* Added to the clock at the end, so that threads notice that at their next record without looking for it. */
#define WIRE_CLOCK_STOPPED (UINT64_C(1) << 63)

/* While the clock has this bit, the rest of it is a deadline in cycles, and a record's ticket is the processor's cycle
 * counter, for which nothing shared is written. Whoever takes the bit off makes the count go on from the deadline. A
 * thread sets it only over a count that is below the cycle counter. So tickets rise across both changes. */
#define WIRE_CLOCK_TIMED (UINT64_C(1) << 62)
#define WIRE_TIMED_CYCLES (UINT64_C(1) << 20)

/* Tickets are below this. */
#define WIRE_MAX_TICKET (UINT64_C(1) << 59)

struct wire_header {
	/* The latest ticket. A thread takes a new one only when another has taken one since its own. */
	_Alignas(2 * WIRE_CACHE_LINE) _Atomic uint64_t clock;
	_Atomic bool wants_times; /* Set by the collector while threads contend for the clock. Read relaxed. */

	/* A robust futex: the draining thread's id while the recording is open. The kernel marks its death. */
	_Alignas(2 * WIRE_CACHE_LINE) _Atomic uint32_t owner;
	_Atomic uint32_t asleep; /* A futex: 1 while the collector waits for news. */
	_Atomic uint32_t progress;
	_Atomic uint32_t roll_call; /* Set by the process, and cleared by a collector that is running. */
	/* Set before a long sleep. Whoever records WIRE_LARGE_BYTES or more clears it, and wakes the collector. */
	_Atomic bool wants_large;

	_Alignas(2 * WIRE_CACHE_LINE) _Atomic uint32_t lane_count;
	_Atomic uint32_t stop_cause;
	_Atomic int32_t children_started;
	_Atomic uint64_t missed_calls;
	_Atomic uint64_t private_bytes;
	struct wire_leak_search leak_search;

	/* Set by the collector before the welcome. */
	uint64_t sample_bytes;
	uint32_t flags, extent_count;
	char library_path[WIRE_PATH_BYTES];
};

/* False once the collector has closed the recording or has died, or the process has given up. */
static inline bool wire_is_open(const struct wire_header *header)
{
	return (header->owner & FUTEX_TID_MASK) && header->stop_cause == WIRE_RUNNING;
}

/* When sampling, the filter counts live samples by address: the process counts up, the collector down. A free whose
 * count is 0 needs no record. A count that reaches 255 stays there. */
static inline size_t wire_filter_slot(uint64_t block)
{
	/* Every free reads a slot, so a cache line of the filter stands for 8 KiB of neighbours. With the second term,
	 * blocks that start pages do not all share a few slots. */
	return ((block >> 7) + (block >> 22)) % WIRE_FILTER_BYTES;
}

static inline void wire_filter_count(_Atomic uint8_t *filter, size_t slot, int change)
{
	for (uint8_t seen = filter[slot]; seen != UINT8_MAX && seen + change >= 0 &&
					  !atomic_compare_exchange_weak(&filter[slot], &seen, seen + change);)
		;
}

/* A record is a head word (value, count of further words, operation) and those words. Text is padded with NULs. */
enum wire_op {
	/* Value: the block. Then a wire_allocation word, and the stack's new frames, innermost first. */
	WIRE_MALLOC,
	WIRE_CALLOC,
	WIRE_ALIGNED,
	WIRE_NEW,
	WIRE_REALLOC, /* Also completes the thread's WIRE_RELEASE_BEGIN. */
	WIRE_MAP,
	WIRE_REMAP, /* Also completes the thread's WIRE_REMAP_BEGIN. */

	/* Value: the block. After an attach, WIRE_FREE and WIRE_RELEASE_BEGIN may have its usable size as one more
	   word. */
	WIRE_FREE,
	WIRE_STILL_LATEST, /* When sampling: the thread has not allocated since this block. */
	/* A realloc is about to be called. The value 0 instead resumes one that another flow has come into: it is the
	 * next to end on this lane. A word repeats the head that it began with, on whichever lane, with the
	 * value 0 if there was none. */
	WIRE_RELEASE_BEGIN,
	WIRE_RELEASE_END, /* It gave no recorded block. Value: whether it released the old one. */

	/* Value: the address. Then the length. */
	WIRE_UNMAP,
	WIRE_REMAP_BEGIN,
	WIRE_REMAP_FAILED,

	WIRE_TICKET, /* A wire_ticket(), under which the lane's next records are ordered. */
	WIRE_WRAP,   /* The next record is at the start of the next lap. */
	WIRE_THREAD, /* Value: whether the lane has a new thread. Then a wire_thread. */
	WIRE_MODULE, /* Then a wire_module. */
	WIRE_UNLOAD, /* Value: the module's start. */
	WIRE_PAUSE,  /* Value: 1 to pause, 0 to resume. */
	WIRE_EXIT,   /* Value: the status, or WIRE_EXIT_UNKNOWN. The thread waits until this has been taken. */
	WIRE_BYPASS, /* After an attach. Then the addresses of the real malloc, calloc, realloc and free. */
	WIRE_TEXT,   /* Value: a wire_text. Then the text. */

	WIRE_RUNTIME,      /* Value: a wire_runtime. Then the start and end of the interpreter's module. */
	WIRE_SCRIPT_NAME,  /* Value: a line above a 16-bit slot of this lane. Then the function, a NUL and the file. */
	WIRE_SCRIPT_FRAME, /* Value: a wire_script_frame(), which becomes the innermost of the lane's script stack. */
	WIRE_SCRIPT_DEPTH, /* Value: how many outer frames of the lane's script stack stay. */
	WIRE_GENERATION,   /* Value: Ruby's GC count. */
	/* Value: a wire_question. Then room in which the collector puts a length and that much of its answer. */
	WIRE_QUESTION,

	WIRE_UNREADABLE_TABLES, /* Value: the start of a module through which a stack has had to be guessed. A further
				   word means by libunwind. The value 0 is for the first code in no module, and the
				   sender waits while the collector looks for that code's names. */

	/* Directly after an allocation with frames. Value: the number that its stack has on this lane from now on.
	 * A lane's numbers end when it gets a new thread, at its first script record, and when it gives 0 again. */
	WIRE_NUMBER_STACK,
	/* An allocation whose stack has a number. Value: the block. Then a wire_numbered() word. The stack is that
	 * number's native frames with the lane's current script stack. The lane's previous stack stays as it was. */
	WIRE_NUMBERED,
};

enum wire_runtime { WIRE_RUBY, WIRE_PYTHON };

/* heaptrack.rb and heaptrack.py have these numbers too. The library only passes them on. */
enum wire_question {
	WIRE_ASK_MORE,
	WIRE_ASK_TOTALS,
	WIRE_ASK_LOCATIONS,
	WIRE_ASK_CLEAR,
	WIRE_ASK_START, /* Until this, only a Ruby process gets answers. */
	WIRE_ASK_OPEN_WINDOW,
	WIRE_ASK_CLOSE_WINDOW, /* Plus the window's slot. */
};

enum { WIRE_WINDOW_SLOTS = 16 };

enum wire_text {
	WIRE_TEXT_MARK,
	WIRE_TEXT_NOTE,
	WIRE_TEXT_MISSING,
	WIRE_TEXT_SUPPRESSION,
	WIRE_TEXT_EXEC,       /* The program about to be run; empty if that then failed. */
	WIRE_TEXT_UNRECORDED, /* Why a program about to be run will not be recorded. */
	WIRE_TEXT_WARNING,    /* A note that the user is also told at once. */
};

enum {
	WIRE_LARGE_BYTES = 1000000,
	WIRE_MAX_FRAMES = 1280,
	WIRE_MAX_SCRIPT_FRAMES = 1024,
	WIRE_SCRIPT_SLOTS = 8192,
	WIRE_STACK_NUMBERS = 16384,
	WIRE_MAX_TEXT_BYTES = 4096,
	/* In place of a return address: the frames further out were left out. */
	WIRE_FRAME_CUT = 1,
};

/* Sizes are below this. */
#define WIRE_MAX_BYTES (UINT64_C(1) << 47)

struct wire_thread {
	char name[16];
	uint64_t first_lane; /* Another lane's number if this is a spare lane of that one's thread. */
};

struct wire_module {
	uint64_t start, end, bias;
	uint64_t segment_start, segment_end; /* Of a part of the file that is likely to have one mapping of its own. */
	uint8_t is_profiler, build_id_bytes, build_id[62];
	char path[];
};

static inline uint64_t wire_head(enum wire_op op, size_t more_words, uint64_t value)
{
	return value << 16 | more_words << 5 | op;
}

static inline enum wire_op wire_head_op(uint64_t head)
{
	return (enum wire_op)(head & 31);
}

static inline size_t wire_head_more_words(uint64_t head)
{
	return (uint16_t)head >> 5;
}

static inline uint64_t wire_head_value(uint64_t head)
{
	return head >> 16;
}

/* A ticket takes all of its word but the operation. */
static inline uint64_t wire_ticket(uint64_t ticket)
{
	return ticket << 5 | WIRE_TICKET;
}

static inline uint64_t wire_ticket_of(uint64_t word)
{
	return word >> 5;
}

/* `kept_frames` counts the outer frames that the stack shares with the lane's previous one. */
static inline uint64_t wire_allocation(uint64_t size, unsigned alignment_log2, size_t kept_frames)
{
	return size << 17 | alignment_log2 << 11 | kept_frames;
}

static inline uint64_t wire_allocation_size(uint64_t word)
{
	return word >> 17;
}

static inline unsigned wire_allocation_alignment_log2(uint64_t word)
{
	return word >> 11 & 63;
}

static inline size_t wire_allocation_kept_frames(uint64_t word)
{
	return word & 2047;
}

/* A larger allocation needs a record with frames. */
#define WIRE_NUMBERED_MAX_BYTES ((UINT64_C(1) << 39) - 1)

/* `op` is WIRE_MALLOC to WIRE_REALLOC, and means what it would in a head. */
static inline uint64_t wire_numbered(enum wire_op op, uint64_t size, unsigned alignment_log2, size_t number)
{
	return size << 25 | alignment_log2 << 19 | (unsigned)op << 16 | number;
}

static inline uint64_t wire_numbered_size(uint64_t word)
{
	return word >> 25;
}

static inline unsigned wire_numbered_alignment_log2(uint64_t word)
{
	return word >> 19 & 63;
}

static inline enum wire_op wire_numbered_op(uint64_t word)
{
	return (enum wire_op)(word >> 16 & 7);
}

static inline size_t wire_numbered_stack(uint64_t word)
{
	return (uint16_t)word;
}

/* `host` is the depth, from 1 at the outside, of the native frame that runs it. */
static inline uint64_t wire_script_frame(size_t depth, size_t host, size_t slot)
{
	return (uint64_t)slot << 32 | host << 16 | depth;
}

static inline size_t wire_script_frame_depth(uint64_t value)
{
	return (uint16_t)value;
}

static inline size_t wire_script_frame_host(uint64_t value)
{
	return (uint16_t)(value >> 16);
}

static inline size_t wire_script_frame_slot(uint64_t value)
{
	return value >> 32;
}
