#include "common/process/process_maps.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/cursor.h"
#include "common/base/files.h"
#include "common/process/live_thread.h"
#include "common/process/proc_files.h"

#define MAPS_LIMIT_BYTES ((size_t)1 << 31)

void process_maps_deinit(struct process_maps *maps)
{
	for (size_t i = 0; i < maps->mappings.count; i++)
		free(maps->mappings.items[i].path);
	free(maps->mappings.items);
	*maps = (struct process_maps){ 0 };
}

static void skip_spaces(struct cursor *line)
{
	while (cursor_skip(line, " "))
		;
}

static uint64_t take_decimal(struct cursor *line)
{
	skip_spaces(line);
	return cursor_decimal(line);
}

static bool parse_mapping(struct cursor line, struct mapping *mapping)
{
	const uint8_t *access;
	uint64_t device;
	if (!cursor_hex(&line, &mapping->start) || !cursor_skip(&line, "-") || !cursor_hex(&line, &mapping->end) ||
	    !cursor_skip(&line, " ") || !cursor_take(&line, 4, &access) || !cursor_field(&line, &mapping->offset) ||
	    !cursor_field(&line, &device) || !cursor_skip(&line, ":") || !cursor_hex(&line, &device))
		return false;
	mapping->readable = access[0] == 'r';
	mapping->writable = access[1] == 'w';
	mapping->executable = access[2] == 'x';
	mapping->shared = access[3] == 's';
	mapping->inode = take_decimal(&line);
	skip_spaces(&line);
	mapping->path = must_strndup((const char *)line.pos, cursor_left(&line));
	return true;
}

static bool has_flag(struct cursor flags, const char *flag)
{
	return memmem(flags.pos, cursor_left(&flags), flag, strlen(flag));
}

static void parse_usage(struct cursor line, struct mapping *mapping)
{
	if (cursor_skip(&line, "Rss:"))
		mapping->resident_bytes = take_decimal(&line) * 1024;
	else if (cursor_skip(&line, "Anonymous:"))
		mapping->anonymous_bytes = take_decimal(&line) * 1024;
	else if (cursor_skip(&line, "Private_Hugetlb:")) {
		uint64_t bytes = take_decimal(&line) * 1024;
		mapping->resident_bytes += bytes;
		mapping->anonymous_bytes += bytes;
	} else if (cursor_skip(&line, "Swap:"))
		mapping->swapped_bytes = take_decimal(&line) * 1024;
	else if (cursor_skip(&line, "VmFlags:")) {
		mapping->device = has_flag(line, " io") || has_flag(line, " pf");
		mapping->wiped_on_fork = has_flag(line, " wf");
	}
}

/* A running process can change its map between two reads, so that a later line covers earlier ones. */
static void add_mapping(struct process_maps *maps, struct mapping mapping)
{
	while (maps->mappings.count && maps->mappings.items[maps->mappings.count - 1].end > mapping.start) {
		struct mapping *last = &maps->mappings.items[maps->mappings.count - 1];
		if (last->start < mapping.start) {
			last->end = mapping.start;
		} else {
			free(last->path);
			maps->mappings.count--;
		}
	}
	*ARRAY_APPEND(&maps->mappings) = mapping;
}

static bool read_proc_file(struct process_maps *maps, pid_t pid, const char *name, struct error *err)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	bool is_read = false;
	THROUGH_LIVE_THREAD (tid, pid) {
		text.length = 0;
		is_read = read_file(proc_path(tid, name).text, MAPS_LIMIT_BYTES, &text);
		if (is_read && text.length)
			break;
	}
	if (!is_read)
		return fail_errno(err, "cannot read /proc/%d/%s", pid, name);
	for (struct cursor rest = cursor_over(text.bytes, text.length); cursor_left(&rest);) {
		const uint8_t *newline = memchr(rest.pos, '\n', cursor_left(&rest));
		struct cursor line = { rest.pos, newline ? newline : rest.end };
		rest.pos = newline ? newline + 1 : rest.end;
		struct mapping mapping = { 0 };
		if (parse_mapping(line, &mapping))
			add_mapping(maps, mapping);
		else if (maps->mappings.count)
			parse_usage(line, &maps->mappings.items[maps->mappings.count - 1]);
		else
			return fail(err, "the memory map has an unknown layout");
	}
	return true;
}

bool process_maps_read(struct process_maps *maps, pid_t pid, struct error *err)
{
	return read_proc_file(maps, pid, "maps", err);
}

bool process_maps_read_usage(struct process_maps *maps, pid_t pid, struct error *err)
{
	return read_proc_file(maps, pid, "smaps", err);
}

const struct mapping *process_maps_find(const struct process_maps *maps, uint64_t address)
{
	size_t next = ARRAY_PARTITION_POINT(&maps->mappings, item->end <= address);
	bool found = next < maps->mappings.count && maps->mappings.items[next].start <= address;
	return found ? &maps->mappings.items[next] : NULL;
}

struct range process_maps_first_stack(const struct process_maps *maps)
{
	const struct mapping *all = maps->mappings.items;
	for (size_t top = maps->mappings.count; top-- > 0;) {
		if (strcmp(all[top].path, "[stack]") != 0)
			continue;
		/* mprotect splits it, and only the top piece has the name. */
		size_t lowest = top;
		while (lowest && all[lowest - 1].end == all[lowest].start && !*all[lowest - 1].path)
			lowest--;
		return (struct range){ all[lowest].start, all[top].end };
	}
	return (struct range){ 0 };
}

struct proc_path mapping_link(pid_t tid, const struct mapping *mapping)
{
	char name[48];
	snprintf(name, sizeof name, "map_files/%lx-%lx", mapping->start, mapping->end);
	return proc_path(tid, name);
}

static int open_if_mapped(const char *path, const struct mapping *mapping)
{
	struct stat status;
	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_ino != mapping->inode)
		return -1;
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static int open_file_through(pid_t tid, const struct mapping *mapping)
{
	AUTO_FREE char *by_name = must_format("/proc/%d/root%s", tid, mapping->path);
	int fd = open_if_mapped(by_name, mapping);
	if (fd < 0)
		fd = open(mapping_link(tid, mapping).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return fd >= 0 ? fd : open_if_mapped(proc_path(tid, "exe").text, mapping);
}

int mapping_open_file(pid_t pid, const struct mapping *mapping)
{
	THROUGH_LIVE_THREAD (tid, pid) {
		int fd = open_file_through(tid, mapping);
		if (fd >= 0)
			return fd;
	}
	return -1;
}

char *mapping_read_path(pid_t pid, const struct mapping *mapping)
{
	char path[PATH_MAX];
	THROUGH_LIVE_THREAD (tid, pid) {
		ssize_t length = readlink(mapping_link(tid, mapping).text, path, sizeof path);
		if (length > 0)
			return length < (ssize_t)sizeof path ? must_strndup(path, length) : NULL;
	}
	return NULL;
}
