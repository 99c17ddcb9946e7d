#include "analyze/replay/player/system.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/macros.h"

static struct score *score;

struct score *system_open_score(void)
{
	struct stat status;
	if (fstat(PLAYER_SCORE_FD, &status) != 0 || status.st_size != sizeof *score)
		return NULL;
	score = mmap(NULL, sizeof *score, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, PLAYER_SCORE_FD, 0);
	return score == MAP_FAILED ? NULL : score;
}

void *system_map(size_t bytes)
{
	void *memory =
		mmap(NULL, MAX(bytes, 1), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (memory == MAP_FAILED)
		system_fail("the replay cannot map %zu bytes for itself (see ulimit -v)", bytes);
	return memory;
}

void system_fail(const char *format, ...)
{
	static atomic_flag has_failed = ATOMIC_FLAG_INIT;
	if (atomic_flag_test_and_set(&has_failed))
		for (;;)
			pause();
	va_list args;
	va_start(args, format);
	vsnprintf(score->failure, sizeof score->failure, format, args);
	va_end(args);
	_exit(1);
}
