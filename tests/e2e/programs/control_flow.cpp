// Leaves functions by every way but returning. Right answer, as calls / leaked bytes: after_throw 100 / 1100,
// after_jump 100 / 2200, before_cancel 20 / 660, on_cancel 20 / 880, in_new_handler 1 / 55, early 1 / 66, late 1 / 77.
#include <csetjmp>
#include <cstdint>
#include <dlfcn.h>
#include <new>
#include <pthread.h>
#include <stdexcept>
#include <string>
#include <unistd.h>

#define _Thread_local thread_local
#include "sites.h"

extern "C" {
LEAKS(after_throw, 11)
LEAKS(after_jump, 22)
LEAKS(before_cancel, 33)
LEAKS(on_cancel, 44)
LEAKS(in_new_handler, 55)
LEAKS(early, 66)
LEAKS(late, 77)
}

static struct Lifetime {
	Lifetime() noexcept
	{
		early();
	}
	~Lifetime()
	{
		late();
	}
} lifetime;

static std::jmp_buf target;

OWN_FRAME void descend(int depth, bool throws)
{
	sink = malloc(1);
	free(sink);
	if (depth > 0)
		descend(depth - 1, throws);
	else if (throws)
		throw std::runtime_error("expected");
	else if (depth == 0)
		std::longjmp(target, 1);
}

static void *cancelled(void *)
{
	struct Guard {
		~Guard()
		{
			on_cancel();
		}
	} guard;
	pthread_cancel(pthread_self());
	// Enough to fill a lane: waiting for the collector must not act on the cancellation.
	for (int i = 0; i < 50000; i++)
		free(sink = malloc(1));
	before_cancel();
	for (;;)
		pause();
}

static bool comes_from(const char *symbol, const char *library)
{
	Dl_info info;
	return dladdr(dlsym(RTLD_DEFAULT, symbol), &info) &&
	       std::string(info.dli_fname).find(library) != std::string::npos;
}

int main()
try {
	for (int i = 0; i < 100; i++) {
		try {
			descend(i % 7, true);
		} catch (const std::runtime_error &) {
			after_throw();
		}
	}
	for (volatile int i = 0; i < 100; i = i + 1) {
		if (!setjmp(target))
			descend(i % 7, false);
		after_jump();
	}
	for (int i = 0; i < 20; i++) {
		pthread_t thread;
		pthread_create(&thread, nullptr, cancelled, nullptr);
		pthread_join(thread, nullptr);
	}
	std::set_new_handler([] {
		in_new_handler();
		std::set_new_handler(nullptr);
	});
	volatile std::size_t huge = SIZE_MAX / 4;
	REQUIRE(!(sink = operator new(huge, std::nothrow)));
	REQUIRE(comes_from("_Unwind_RaiseException", "libgcc_s") && comes_from("backtrace", "libc.so"));
	return 0;
} catch (...) {
	return 1;
}
