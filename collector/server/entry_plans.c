#include "collector/server/entry_plans.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

#include "common/allocators/planner.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/known_allocators.h"
#include "common/base/macros.h"
#include "common/process/live_thread.h"
#include "common/process/process_maps.h"
#include "common/process/threads.h"

enum {
	KNOWN_FILES = 256,
	/* Code that has once been writable counts for good against the kernel's limit on committed memory. */
	LARGEST_CODE_MAPPING_BYTES = 32 << 20,
};

struct known_file {
	dev_t device;
	ino_t inode;
	struct timespec changed;
	bool is_program;
	enum allocator_role built_in;
	struct buffer bytes;
	char *missing;
};

static struct {
	pthread_mutex_t lock;
	struct known_file files[KNOWN_FILES];
	size_t count;
	struct known_file first_program; /* The only one that addresses in --hook can mean. */
} known = { .lock = PTHREAD_MUTEX_INITIALIZER };

static struct known_file identify(const struct stat *status, bool is_program)
{
	return (struct known_file){ status->st_dev, status->st_ino, status->st_ctim, .is_program = is_program };
}

static bool is_same_file(const struct known_file *a, const struct known_file *b)
{
	return a->device == b->device && a->inode == b->inode && a->changed.tv_sec == b->changed.tv_sec &&
	       a->changed.tv_nsec == b->changed.tv_nsec && a->is_program == b->is_program;
}

static void plan_program(struct module_plan *plan, const struct control_settings *settings, pid_t pid, int fd,
			 bool is_first)
{
	AUTO_FREE struct named_entries *named = must_calloc(1, sizeof *named);
	struct error ignored;
	if (!named_entries_parse(named, settings->hooks, &ignored) || (named->has_address && !is_first))
		named->count = 0;
	named->may_be_absent = true;
	char path[PATH_MAX] = "";
	AUTO_FREE char *link = must_format("/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof path - 1) < 0)
		*path = '\0';
	AUTO_CLOSE int root_fd = process_open_link(pid, "root", O_PATH | O_DIRECTORY);
	const struct symbolizer_options options = { settings->sysroot, settings->debug_paths, settings->extra_paths };
	planner_plan_program(plan, fd, &(struct program_request){ path, named, .places = { &options, root_fd } });
}

static void plan_file(struct known_file *file, const struct control_settings *settings, pid_t pid, int fd,
		      bool is_first)
{
	struct module_plan plan = { 0 };
	if (file->is_program)
		plan_program(&plan, settings, pid, fd, is_first);
	else
		planner_plan_library(&plan, fd);
	file->bytes = plan.bytes;
	file->built_in = plan.role;
	if (file->is_program && *plan.refusal.text)
		file->missing =
			must_format("some or all of its allocations are not recorded: it %s", plan.refusal.text);
	else if (*plan.warning.text)
		file->missing = must_strdup(plan.warning.text);
}

static void take_plan(struct entry_plans *plans, const struct known_file *file, size_t position)
{
	if (file->missing)
		error_set(&plans->missing, "%s", file->missing);
	if (!file->bytes.length)
		return;
	plans->built_in = MAX(plans->built_in, file->built_in);
	size_t start = plans->bytes.length;
	buffer_append(&plans->bytes, file->bytes.bytes, file->bytes.length);
	((struct plan *)(plans->bytes.bytes + start))->module = position;
}

/* The lock is held while a file is planned, since the others who wait most likely want the same one. */
static void add_plan(struct entry_plans *plans, const struct control_settings *settings, pid_t pid, int fd,
		     size_t position)
{
	struct stat status;
	if (fd < 0 || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
		return;
	struct known_file wanted = identify(&status, position == 0), plain = identify(&settings->plain_program, true),
			  *file = NULL;
	if (is_same_file(&wanted, &plain))
		return;
	pthread_mutex_lock(&known.lock);
	if (wanted.is_program && !known.first_program.is_program)
		known.first_program = wanted;
	for (size_t i = 0; i < MIN(known.count, KNOWN_FILES) && !file; i++)
		file = is_same_file(&known.files[i], &wanted) ? &known.files[i] : NULL;
	if (!file) {
		file = &known.files[known.count++ % KNOWN_FILES];
		buffer_deinit(&file->bytes);
		free(file->missing);
		*file = wanted;
		plan_file(file, settings, pid, fd, is_same_file(file, &known.first_program));
	}
	take_plan(plans, file, position);
	pthread_mutex_unlock(&known.lock);
}

/* Most launches need no map. */
static const struct process_maps *read_maps_once(struct process_maps *maps, pid_t pid)
{
	struct error ignored;
	if (!maps->mappings.count)
		process_maps_read(maps, pid, &ignored);
	return maps;
}

static int open_module(pid_t pid, uint64_t address, struct process_maps *maps)
{
	if (address == WIRE_PLAN_FOR_EXECUTABLE)
		return process_open_link(pid, "exe", O_RDONLY);
	const struct mapping *mapping = process_maps_find(read_maps_once(maps, pid), address);
	return mapping && mapping->inode && !mapping->shared ? mapping_open_file(pid, mapping) : -1;
}

/* Another thread could change the code's protection meanwhile, or run into its limit on data. And the kernel copies all
 * of a locked mapping that becomes writable. */
static bool may_open_whole_code(pid_t pid)
{
	struct thread_status status;
	return thread_status_read(pid, &status) && status.thread_count == 1 && !status.has_locked_memory;
}

/* A file may be loaded several times, so this is its code that lies nearest to an address of the module. */
static struct plan_range find_code_mapping(const struct process_maps *maps, uint64_t module_address, int fd)
{
	struct plan_range nearest = { 0 };
	struct stat status;
	if (fstat(fd, &status) != 0)
		return nearest;
	uint64_t least_distance = UINT64_MAX;
	for (size_t i = 0; i < maps->mappings.count; i++) {
		const struct mapping *mapping = &maps->mappings.items[i];
		uint64_t distance = module_address < mapping->start
					    ? mapping->start - module_address
					    : module_address - MIN(module_address, mapping->end);
		if (mapping->inode == status.st_ino && mapping->executable && mapping->readable && !mapping->writable &&
		    distance < least_distance) {
			nearest = (struct plan_range){ mapping->start, mapping->end };
			least_distance = distance;
		}
	}
	return nearest.end - nearest.start <= LARGEST_CODE_MAPPING_BYTES ? nearest : (struct plan_range){ 0 };
}

static void add_plans(struct entry_plans *plans, const struct control_settings *settings, pid_t pid,
		      const struct wire_plan_request *request, struct process_maps *maps)
{
	for (size_t i = 0; i < WIRE_MAX_PLANS; i++) {
		if (!request->modules[i])
			continue;
		AUTO_CLOSE int fd = open_module(pid, request->modules[i], maps);
		size_t start = plans->bytes.length;
		add_plan(plans, settings, pid, fd, i);
		if (plans->bytes.length > start && may_open_whole_code(pid))
			((struct plan *)(plans->bytes.bytes + start))->code_mapping =
				find_code_mapping(read_maps_once(maps, pid), request->modules[i], fd);
	}
}

void entry_plans_make(struct entry_plans *plans, const struct control_settings *settings, pid_t pid,
		      const struct wire_plan_request *request)
{
	*plans = (struct entry_plans){ 0 };
	AUTO(process_maps_deinit) struct process_maps maps = { 0 };
	add_plans(plans, settings, pid, request, &maps);
}

static bool is_likely_allocator(const struct mapping *mapping)
{
	static const char *const prefixes[] = { KNOWN_ALLOCATORS(ALLOCATOR_FILE_PREFIX) "libc.so", "libstdc++.so" };
	for (size_t i = 0; mapping->executable && i < ARRAY_LENGTH(prefixes); i++)
		if (strncmp(path_base_name(mapping->path), prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

void entry_plans_prepare(const struct control_settings *settings, pid_t pid)
{
	struct wire_plan_request request = { { WIRE_PLAN_FOR_EXECUTABLE } };
	AUTO(process_maps_deinit) struct process_maps maps = { 0 };
	struct error ignored;
	process_maps_read(&maps, pid, &ignored);
	for (size_t i = 0, count = 1; i < maps.mappings.count && count < WIRE_MAX_PLANS; i++)
		if (is_likely_allocator(&maps.mappings.items[i]))
			request.modules[count++] = maps.mappings.items[i].start;
	struct entry_plans plans = { 0 };
	add_plans(&plans, settings, pid, &request, &maps);
	buffer_deinit(&plans.bytes);
}
