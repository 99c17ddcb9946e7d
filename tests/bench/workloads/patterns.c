/* Usage: patterns sizes|coroutines|deep|live CALLS. Habits of servers that defeat simple caches. */
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define OWN_FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls"))) static

enum { COROUTINES = 64, STACK_BYTES = 64 << 10, LIVE_BLOCKS = 2 << 20, LARGEST_BYTES = 100000 };

static void *volatile sink;
static unsigned random_state = 1;
static ucontext_t scheduler, coroutines[COROUTINES], *running;

OWN_FRAME void use_briefly(size_t bytes)
{
	free(sink = malloc(bytes));
}

OWN_FRAME void small_block(void)
{
	use_briefly(40);
}

#define DESCENT(name) \
	OWN_FRAME void name(int depth, void (*at_bottom)(void)) \
	{ \
		depth ? name(depth - 1, at_bottom) : at_bottom(); \
	}

// clang-format off
DESCENT(one_way)
DESCENT(other_way)

static void sizes(long calls)
// clang-format on
{
	while (calls--)
		use_briefly(1 + rand_r(&random_state) % LARGEST_BYTES);
}

/* No frame of one stack is in the next. */
static void deep(long calls)
{
	while (calls--)
		(calls % 2 ? one_way : other_way)(50, small_block);
}

static void live(long calls)
{
	void **blocks = calloc(LIVE_BLOCKS, sizeof *blocks);
	while (calls--) {
		void **slot = &blocks[rand_r(&random_state) % LIVE_BLOCKS];
		free(*slot);
		*slot = malloc(16 + calls % 4 * 16);
	}
}

OWN_FRAME void serve(void)
{
	for (;;) {
		use_briefly(40);
		use_briefly(80);
		swapcontext(running, &scheduler);
	}
}

OWN_FRAME void begin_coroutine(void)
{
	one_way(30, serve);
}

static void switching(long calls)
{
	for (ucontext_t *context = coroutines; context < coroutines + COROUTINES; context++) {
		getcontext(context);
		context->uc_stack = (stack_t){ .ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES };
		makecontext(context, begin_coroutine, 0);
	}
	for (long turn = 0; turn < calls / 2; turn++)
		swapcontext(&scheduler, running = &coroutines[turn % COROUTINES]);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(long calls);
	} patterns[] = { { "sizes", sizes }, { "coroutines", switching }, { "deep", deep }, { "live", live } };
	for (size_t i = 0; argc == 3 && i < sizeof patterns / sizeof *patterns; i++) {
		if (strcmp(argv[1], patterns[i].name) == 0) {
			patterns[i].run(atol(argv[2]));
			return 0;
		}
	}
	return 2;
}
