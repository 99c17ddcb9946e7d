/* The calls that are counted. figures.py reads each one's route, path and site back from the names in its stack. */
#include "hostile.h"

#include <alloca.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ESCAPE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

struct call {
	struct job *job;
	enum site site;
	unsigned path;
};

/* Any thread may free a block that another has kept. */
static struct slot {
	atomic_flag busy;
	unsigned char *block;
	size_t bytes;
	unsigned window;
	pid_t owner;
} slots[64];

static pid_t own_pid;

void disown_kept_blocks(void)
{
	own_pid = getpid();
}

static void count(const struct call *call, size_t bytes, bool stays)
{
	struct site_count *counts = &board->counts[call->job->window][call->site];
	counts->calls[call->job->route][call->path]++;
	counts->allocated_bytes += bytes;
	counts->live_bytes += stays ? bytes : 0;
}

static size_t pick_size(struct job *job)
{
	return 1 + pick(job, pick(job, 200) ? 600 : 200000);
}

static OWN_FRAME void site_temporary(const struct call *call)
{
	size_t bytes = pick_size(call->job);
	void *block = NULL;
	switch (pick(call->job, 6)) {
	case 0:
		block = calloc(bytes, 1);
		break;
	case 1:
		REQUIRE(posix_memalign(&block, 64, bytes) == 0);
		break;
	case 2:
		block = memalign(128, bytes);
		break;
	default:
		block = malloc(bytes);
	}
	ESCAPE(block);
	REQUIRE(block);
	count(call, bytes, false);
	if (pick(call->job, 4) == 0) {
		bytes = pick_size(call->job);
		void *resized = realloc(block, bytes);
		REQUIRE(resized);
		block = resized;
		count(call, bytes, false);
	}
	errno = EDOM;
	ESCAPE(block);
	free(block);
	ESCAPE(NULL);
	REQUIRE(errno == EDOM);
}

/* Whether the recording that has the block is sure to see a free now, or sure not to. */
static bool may_free(const struct slot *slot, const struct job *job)
{
	return !slot->window || slot->owner != own_pid || slot->window <= job->window;
}

static OWN_FRAME void site_kept(const struct call *call)
{
	struct job *job = call->job;
	struct slot *slot = &slots[pick(job, LENGTH(slots))];
	if (atomic_flag_test_and_set(&slot->busy))
		return;
	if (may_free(slot, job)) {
		REQUIRE(!slot->block || slot->block[slot->bytes - 1] == (unsigned char)slot->bytes);
		if (slot->owner == own_pid && slot->window == job->window)
			board->counts[job->window][SITE_KEPT].live_bytes -= slot->bytes;
		if (pick(job, 2)) {
			free(slot->block);
			slot->block = NULL;
		}
		slot->bytes = pick_size(job);
		unsigned char *block = realloc(slot->block, slot->bytes);
		REQUIRE(block);
		block[slot->bytes - 1] = (unsigned char)slot->bytes;
		slot->block = block;
		slot->window = job->window;
		slot->owner = own_pid;
		count(call, slot->bytes, true);
	}
	atomic_flag_clear(&slot->busy);
}

static OWN_FRAME void site_lost(const struct call *call)
{
	size_t bytes = 1 + pick(call->job, 64);
	void *block = malloc(bytes);
	ESCAPE(block);
	REQUIRE(block);
	count(call, bytes, true);
}

static OWN_FRAME void site_mapped(const struct call *call)
{
	size_t kept_bytes = pick(call->job, 8) ? 0 : PAGE_BYTES;
	char *pages = mmap(NULL, kept_bytes + PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(pages != MAP_FAILED && munmap(pages + kept_bytes, PAGE_BYTES) == 0);
	count(call, kept_bytes, true);
}

static void (*const sites[])(const struct call *) = { site_temporary, site_kept, site_lost, site_mapped };

typedef void shape(const struct call *call, unsigned path);
static shape shape_0, shape_1, shape_2, shape_3;
static shape *const shapes[] = { shape_0, shape_1, shape_2, shape_3 };

/* A path is a 1 followed by the shapes, innermost first. This is a macro so that it adds no inlined frame. */
#define DESCEND(call, path) \
	do { \
		if ((path) == 1) \
			sites[(call)->site](call); \
		else \
			shapes[(path) % LENGTH(shapes)](call, (path) >> SHAPE_BITS); \
		NO_TAIL_CALL(); \
	} while (0)

static OWN_FRAME void shape_0(const struct call *call, unsigned path)
{
	DESCEND(call, path);
}

/* This frame is the same size as the one above, so that only the return address tells them apart. */
static OWN_FRAME void shape_1(const struct call *call, unsigned path)
{
	DESCEND(call, path);
}

static OWN_FRAME void shape_2(const struct call *call, unsigned path)
{
	ESCAPE(alloca(1 + pick(call->job, 100)));
	DESCEND(call, path);
}

/* Both realigned and of a variable size, for which GCC writes DWARF expressions. */
static OWN_FRAME void shape_3(const struct call *call, unsigned path)
{
	_Alignas(64) char aligned[64];
	ESCAPE(aligned);
	ESCAPE(alloca(1 + pick(call->job, 100)));
	DESCEND(call, path);
}

static OWN_FRAME void is_counted(const struct call *call)
{
	DESCEND(call, call->path);
}

static OWN_FRAME void is_left_out(const struct call *call)
{
	DESCEND(call, call->path);
}

static void visit(struct job *job, enum site site)
{
	unsigned first = 1U << pick(job, 4) * SHAPE_BITS;
	struct call call = { job, site, first + pick(job, first) };
	(job->window ? is_counted : is_left_out)(&call);
}

void use_heap(struct job *job)
{
	for (unsigned left = 1 + pick(job, 40); left; left--)
		visit(job, pick(job, 30) == 0 ? SITE_LOST : pick(job, 3) ? SITE_TEMPORARY : SITE_KEPT);
}

void use_mappings(struct job *job)
{
	for (unsigned left = 1 + pick(job, 3); left; left--)
		visit(job, SITE_MAPPED);
}

OWN_FRAME void route_plain(struct job *job, work *next)
{
	struct job inner = job_split(job);
	inner.route = ROUTE_PLAIN;
	next(&inner);
	NO_TAIL_CALL();
}
