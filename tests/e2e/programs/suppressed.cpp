// Loses blocks in several shapes. Each size is a different power of two, so that a total says which are left.
#include <cstdlib>
#include <cstring>

#define SITE extern "C" __attribute__((noinline))

struct node {
	node *next, *payload;
};

void *volatile sink;

static node *escape(void *block)
{
	sink = block;
	sink = nullptr;
	return static_cast<node *>(block);
}

#define MAKER(name, call) \
	SITE node *name(size_t size) \
	{ \
		return escape(call); \
	}

MAKER(make_owner, calloc(1, size))
MAKER(make_other_owner, calloc(size, 1))
MAKER(make_child, calloc(2, size / 2))
MAKER(make_ring_start, calloc(4, size / 4))
MAKER(make_ring_end, calloc(8, size / 8))
MAKER(by_malloc, malloc(size))
MAKER(by_new, operator new(size))
MAKER(by_realloc, realloc(malloc(1), size))
MAKER(real_name, aligned_alloc(64, size))
extern "C" node *other_name(size_t) __attribute__((alias("real_name")));

#ifdef RULES
#ifdef THROUGH_POINTER
const char *rules = RULES;
#else
static const char rules[] = RULES;
#endif
extern "C" const char *__lsan_default_suppressions()
{
#ifdef COMPUTED
	return getenv("NO_SUCH_VARIABLE") ? "" : rules;
#else
	return rules;
#endif
}
#endif

SITE void lose(void)
{
	// The children have one stack and one size, and differ only in who points to them.
	node *owners[] = { make_owner(16), make_other_owner(32) };
	for (volatile int i = 0; i < 2; i = i + 1)
		owners[i]->payload = make_child(1 << 14);
	node *start = make_ring_start(64), *end = make_ring_end(128);
	start->next = end;
	end->next = start;
	end->payload = make_child(256);
	by_malloc(512);
	by_new(1024);
	by_realloc(2048);
	other_name(4096);
	escape(strdup("1234567"));
}

SITE void scrub_stack(void)
{
	char frame[16384];
	explicit_bzero(frame, sizeof frame);
}

int main()
{
	lose();
	scrub_stack();
}
