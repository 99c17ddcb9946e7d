/* Behaviours that use memory in unusual ways. */
#include "hostile.h"

#include <execinfo.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static _Thread_local char *volatile protected_page;

/* Any other fault comes again, and then kills the program. The place is printed in a form that addr2line takes. */
static void lift_protection(int number, siginfo_t *info, void *context)
{
	if (protected_page && info->si_addr == protected_page) {
		mprotect(protected_page, PAGE_BYTES, PROT_READ | PROT_WRITE);
		return;
	}
	signal(number, SIG_DFL);
#ifdef __aarch64__
	void *place = (void *)((ucontext_t *)context)->uc_mcontext.pc;
#else
	void *place = (void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
#endif
	backtrace_symbols_fd(&place, 1, STDERR_FILENO);
}

void memory_init(void)
{
	struct sigaction action = { .sa_sigaction = lift_protection, .sa_flags = SA_SIGINFO };
	REQUIRE(sigaction(SIGSEGV, &action, NULL) == 0);
}

/* A page of the heap is out of reach until the program touches it, as under a garbage collector's barrier. */
void with_protected_block(struct job *job)
{
	void *page;
	REQUIRE(posix_memalign(&page, PAGE_BYTES, PAGE_BYTES) == 0 && mprotect(page, PAGE_BYTES, PROT_NONE) == 0);
	proceed(job);
	protected_page = page;
	*(volatile char *)page = 1;
	protected_page = NULL;
	free(page);
}

/* Calls that fail, that ask for nothing, or that move a mapping. */
void with_odd_calls(struct job *job)
{
	volatile size_t too_much = SIZE_MAX / 2 - pick(job, 1000), nothing = 0;
	void *volatile block =
		malloc(nothing); /* NOLINT(clang-analyzer-optin.portability.UnixAPI): glibc defines it. */
	void *volatile refused[] = { calloc(too_much, 4), realloc(block, too_much), malloc(too_much) };
	REQUIRE(block && !refused[0] && !refused[1] && !refused[2]);
	free(realloc(block, nothing));
	REQUIRE(mmap(NULL, too_much, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED && errno == ENOMEM);
	char *pages = mmap(NULL, 2 * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(pages != MAP_FAILED && munmap(pages + 1, PAGE_BYTES) == -1 && errno == EINVAL);
	*pages = 1;
	pages = mremap(pages, 2 * PAGE_BYTES, 64 * PAGE_BYTES, MREMAP_MAYMOVE);
	REQUIRE(pages != MAP_FAILED && *pages == 1);
	proceed(job);
	REQUIRE(munmap(pages, 64 * PAGE_BYTES) == 0);
	if (pick(job, 8) == 0)
		malloc_trim(0);
}
