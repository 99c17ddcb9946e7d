#include "collector/accounting/stored_pointers.h"

#include <fcntl.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/process/live_thread.h"
#include "common/process/process_maps.h"
#include "common/process/process_memory.h"
#include "common/process/threads.h"

/* The process's events wait meanwhile. */
enum { SCANNED_BYTES = 8 << 20, STEP_WORDS = 8192 };

static size_t count_in_range(int memory_fd, uint64_t start, uint64_t end, const uint64_t *functions,
			     size_t function_count)
{
	uint64_t words[STEP_WORDS];
	size_t found = 0;
	for (uint64_t at = start; at < end; at += sizeof words) {
		size_t count = process_memory_read(memory_fd, at, words, MIN(sizeof words, end - at)) / sizeof *words;
		for (size_t f = 0; f < function_count; f++)
			for (size_t i = 0; functions[f] && i < count; i++)
				found += words[i] == functions[f];
	}
	return found;
}

/* A thread that has ended lets the file be opened, and shows nothing in it. */
static int open_memory(pid_t pid)
{
	THROUGH_LIVE_THREAD (tid, pid) {
		AUTO_CLOSE int fd = process_memory_open(tid, O_RDONLY);
		struct thread_status status;
		if (fd >= 0 && thread_is_live(tid, &status))
			return take_fd(&fd);
	}
	return -1;
}

size_t stored_pointers_count(pid_t pid, const uint64_t *functions, size_t function_count)
{
	AUTO(process_maps_deinit) struct process_maps maps = { 0 };
	AUTO_CLOSE int memory_fd = open_memory(pid);
	struct error ignored;
	if (memory_fd < 0 || !process_maps_read(&maps, pid, &ignored))
		return 0;
	size_t found = 0;
	uint64_t left = SCANNED_BYTES;
	for (size_t i = 0; i < maps.mappings.count; i++) {
		const struct mapping *mapping = &maps.mappings.items[i];
		uint64_t bytes = strcmp(mapping->path, "[heap]") == 0 ? MIN(left, mapping->end - mapping->start) : 0;
		found += count_in_range(memory_fd, mapping->start, mapping->start + bytes, functions, function_count);
		left -= bytes;
	}
	return found;
}
