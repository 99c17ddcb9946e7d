#include "collector/server/run_clock.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

#include "common/base/cleanup.h"
#include "common/base/units.h"

static const _Atomic uint64_t *map_skipped_ms(void)
{
	static const _Atomic uint64_t none;
	const char *path = getenv(CLOCK_FILE_VARIABLE);
	AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	struct stat status;
	if (fd < 0 || fstat(fd, &status) != 0 || status.st_size < (off_t)sizeof none)
		return &none;
	void *mapped = mmap(NULL, sizeof none, PROT_READ, MAP_SHARED, fd, 0);
	return mapped == MAP_FAILED ? &none : mapped;
}

void run_clock_init(struct run_clock *clock)
{
	*clock = (struct run_clock){ .start_monotonic_ms = monotonic_ms(), .skipped_ms = map_skipped_ms() };
	clock->start_unix_ms = run_clock_unix_ms(clock, 0);
}

uint64_t run_clock_ms(const struct run_clock *clock)
{
	return monotonic_ms() - clock->start_monotonic_ms + *clock->skipped_ms;
}

uint64_t run_clock_unix_ms(const struct run_clock *clock, uint64_t ms)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	uint64_t boot_unix_ns = (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec - monotonic_ns();
	return boot_unix_ns / 1000000 + clock->start_monotonic_ms + ms;
}

uint64_t run_clock_monotonic_ms(const struct run_clock *clock, uint64_t ms)
{
	uint64_t skipped_ms = *clock->skipped_ms;
	return clock->start_monotonic_ms + (ms > skipped_ms ? ms - skipped_ms : 0);
}
