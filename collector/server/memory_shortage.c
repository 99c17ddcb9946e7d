#include "collector/server/memory_shortage.h"

#include <string.h>
#include <sys/mman.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/base/memory.h"
#include "common/process/proc_files.h"

enum {
	SMALLEST_CHECKED_BYTES = 4 << 20,
	/* The address space that the other recordings need in order to go on. */
	RESERVE_BYTES = 32 << 20,
	FILE_LIMIT_BYTES = 1 << 20,
};

/* The number at the start of a file, or after a key in it. "max" is none. */
static uint64_t read_number(const char *folder, const char *name, const char *key, uint64_t if_absent)
{
	AUTO_FREE char *path = must_format("%s/%s", folder, name);
	AUTO(buffer_deinit) struct buffer contents = { 0 };
	const char *found = read_file(path, FILE_LIMIT_BYTES, &contents) ? strstr(contents.bytes, key) : NULL;
	if (!found)
		return if_absent;
	char *end;
	uint64_t number = strtoull(found + strlen(key), &end, 10);
	return end == found + strlen(key) ? if_absent : number;
}

/* The kernel drops cached files before it kills. */
static uint64_t free_bytes_in(const char *folder, bool is_version_1)
{
	uint64_t limit = read_number(folder, is_version_1 ? "memory.limit_in_bytes" : "memory.max", "", UINT64_MAX);
	if (limit == UINT64_MAX)
		return limit;
	uint64_t used = read_number(folder, is_version_1 ? "memory.usage_in_bytes" : "memory.current", "", 0);
	uint64_t cached =
		read_number(folder, "memory.stat", is_version_1 ? "\ntotal_active_file " : "\nactive_file ", 0) +
		read_number(folder, "memory.stat", is_version_1 ? "\ntotal_inactive_file " : "\ninactive_file ", 0);
	return limit - MIN(limit, used - MIN(used, cached));
}

uint64_t cgroup_free_bytes(const char *groups, const char *root)
{
	const char *version_1 = strstr(groups, ":memory:"), *path = version_1 ?: strstr(groups, "0::");
	if (!path || !(path = strchr(path, '/')))
		return UINT64_MAX;
	AUTO_FREE char *folder =
		must_format("%s%s%.*s", root, version_1 ? "/memory" : "", (int)strcspn(path, "\n"), path);
	uint64_t bytes = UINT64_MAX;
	for (char *end = folder + strlen(folder); end && end >= folder + strlen(root); end = strrchr(folder, '/')) {
		*end = '\0';
		bytes = MIN(bytes, free_bytes_in(folder, version_1));
	}
	return bytes;
}

static bool can_map(uint64_t bytes)
{
	void *trial = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return trial != MAP_FAILED && munmap(trial, bytes) == 0;
}

const char *memory_shortage(uint64_t bytes)
{
	if (bytes < SMALLEST_CHECKED_BYTES)
		return NULL;
	if (!can_map(bytes + RESERVE_BYTES))
		return "the memory that it may map (see ulimit -v)";
	/* The old place is given back. */
	uint64_t added_bytes = bytes / 2;
	AUTO(buffer_deinit) struct buffer groups = { 0 };
	if (read_file("/proc/self/cgroup", FILE_LIMIT_BYTES, &groups) &&
	    cgroup_free_bytes(groups.bytes, "/sys/fs/cgroup") < added_bytes)
		return "the memory limit of its control group";
	AUTO(buffer_deinit) struct buffer machine = { 0 };
	if (read_file("/proc/meminfo", FILE_LIMIT_BYTES, &machine) &&
	    proc_size_bytes(&machine, "MemAvailable:", added_bytes) + proc_size_bytes(&machine, "SwapFree:", 0) <
		    added_bytes)
		return "the machine's free memory";
	return NULL;
}
