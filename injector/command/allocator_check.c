#include "injector/command/allocator_check.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/allocators/planner.h"
#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/process/live_thread.h"
#include "common/process/proc_files.h"

static struct stat plain_program;
static bool found_one;

bool allocator_check_found_one(void)
{
	return found_one;
}

struct stat allocator_check_plain_program(void)
{
	return plain_program;
}

bool allocator_check(const struct options *options, const char *path, pid_t pid, const char *name, struct error *err)
{
	found_one = false;
	struct stat status;
	AUTO_CLOSE int fd = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	AUTO_FREE struct named_entries *named = must_calloc(1, sizeof *named);
	if (!named_entries_parse(named, options->hooks, err))
		return false;
	if (fd < 0)
		return true;
	named->may_be_absent = options->is_group;
	char real_path[PATH_MAX] = "";
	AUTO_FREE char *link = must_format("/proc/self/fd/%d", fd);
	if (readlink(link, real_path, sizeof real_path - 1) < 0)
		*real_path = '\0';
	AUTO_CLOSE int root_fd = pid ? process_open_link(pid, "root", O_PATH | O_DIRECTORY) : -1;
	const struct symbolizer_options places = { options->sysroot, options->debug_paths, options->extra_paths };
	AUTO(module_plan_deinit) struct module_plan plan = { 0 };
	planner_plan_program(&plan, fd, &(struct program_request){ real_path, named, { &places, root_fd }, true });
	const char *refusal = *plan.refusal.text ? plan.refusal.text
			      : pid              ? plan.refusal_of_attach.text
						 : plan.refusal_of_launch.text;
	found_one = plan.allocator;
	if (!plan.allocator && !*refusal)
		plain_program = status;
	AUTO_FREE char *shown = escape_for_terminal(refusal);
	return !*refusal || fail(err, "%s %s", name, shown);
}
