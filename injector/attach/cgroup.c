#include "injector/attach/cgroup.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <fts.h>
#include <limits.h>
#include <mntent.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"

#define PROCESSES_FILE "cgroup.procs"

struct folders {
	ARRAY(char *) paths;
};

static void folders_deinit(struct folders *folders)
{
	for (size_t i = 0; i < folders->paths.count; i++)
		free(folders->paths.items[i]);
	free(folders->paths.items);
}

/* The mount points, with those first in which systemd keeps its units. */
static void list_hierarchies(struct folders *roots)
{
	enum { UNIFIED, SYSTEMD, OTHER, KIND_COUNT };
	for (int wanted = 0; wanted < KIND_COUNT; wanted++) {
		AUTO_FCLOSE FILE *mounts = fopen("/proc/self/mounts", "re");
		for (const struct mntent *mount; mounts && (mount = getmntent(mounts));) {
			int kind = strcmp(mount->mnt_type, "cgroup2") == 0  ? UNIFIED
				   : strcmp(mount->mnt_type, "cgroup") != 0 ? KIND_COUNT
				   : hasmntopt(mount, "name=systemd")       ? SYSTEMD
									    : OTHER;
			if (kind == wanted)
				*ARRAY_APPEND(&roots->paths) = must_strdup(mount->mnt_dir);
		}
	}
}

/* The folder, and all within it. */
static void list_groups(const char *folder, struct folders *groups)
{
	FTS *walk = fts_open((char *[]){ (char *)folder, NULL },
			     FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	if (!walk)
		return;
	for (const FTSENT *entry; (entry = fts_read(walk));)
		if (entry->fts_info == FTS_D)
			*ARRAY_APPEND(&groups->paths) = must_strdup(entry->fts_path);
	fts_close(walk);
}

static bool is_group(const char *folder)
{
	AUTO_FREE char *path = must_format("%s/" PROCESSES_FILE, folder);
	return access(path, R_OK) == 0;
}

static char *find_by_name(const char *name)
{
	AUTO(folders_deinit) struct folders roots = { 0 };
	list_hierarchies(&roots);
	for (size_t i = 0; i < roots.paths.count; i++) {
		AUTO_FREE char *folder = must_format("%s/%s", roots.paths.items[i], name + (*name == '/'));
		if (is_group(folder))
			return TAKE(folder);
	}
	return NULL;
}

char *cgroup_find(const char *path, struct error *err)
{
	char *folder = is_group(path) ? must_strdup(path) : find_by_name(path);
	if (!folder)
		error_set(err,
			  "there is no control group %s; give its folder under /sys/fs/cgroup, or its path as "
			  "/proc/PID/cgroup shows it",
			  path);
	return folder;
}

/* systemd knows aliases, and which of several groups of one name is the system's. Gives NULL without an answer. */
static char *ask_systemd(const char *unit)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) != 0)
		return NULL;
	char *words[] = { "systemctl", "show", "--property=ControlGroup", "--value", "--", (char *)unit, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	pid_t child;
	bool started = posix_spawnp(&child, words[0], &actions, NULL, words, environ) == 0;
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	char name[PATH_MAX] = "";
	read_all(ends[0], name, sizeof name - 1);
	close(ends[0]);
	if (started)
		waitpid(child, NULL, 0);
	name[strcspn(name, "\n")] = '\0';
	/* A unit that is not running has an empty name, which must not be taken for the root. */
	return name[0] == '/' && name[1] ? find_by_name(name) : NULL;
}

/* For a user's unit, or where systemd is out of reach: a unit's group has the unit's name. */
static char *search_for_unit(const char *unit, struct error *err)
{
	AUTO(folders_deinit) struct folders roots = { 0 };
	list_hierarchies(&roots);
	for (size_t i = 0; i < roots.paths.count; i++) {
		AUTO(folders_deinit) struct folders groups = { 0 };
		list_groups(roots.paths.items[i], &groups);
		const char *found = NULL;
		for (size_t k = 1; k < groups.paths.count; k++) {
			const char *folder = groups.paths.items[k];
			if (strcmp(path_base_name(folder), unit) != 0)
				continue;
			if (found) {
				error_set(err, "%s may be %s or %s; choose one with --cgroup", unit, found, folder);
				return NULL;
			}
			found = folder;
		}
		if (found)
			return must_strdup(found);
	}
	error_set(err, "no unit %s is running; look up its name with systemctl list-units", unit);
	return NULL;
}

char *cgroup_find_unit(const char *unit, struct error *err)
{
	bool has_type = fnmatch("*.@(service|scope|slice|socket|mount|swap)", unit, FNM_EXTMATCH) == 0;
	AUTO_FREE char *name = must_format("%s%s", unit, has_type ? "" : ".service");
	if (strpbrk(unit, "*?[/")) {
		error_set(err, "'%s' is not the name of one unit; look it up with systemctl list-units", unit);
		return NULL;
	}
	return ask_systemd(name) ?: search_for_unit(name, err);
}

void cgroup_list(const char *folder, struct pid_list *list)
{
	AUTO(folders_deinit) struct folders groups = { 0 };
	list_groups(folder, &groups);
	for (size_t i = 0; i < groups.paths.count; i++) {
		AUTO_FREE char *path = must_format("%s/" PROCESSES_FILE, groups.paths.items[i]);
		AUTO_FCLOSE FILE *file = fopen(path, "re");
		for (char line[32]; file && fgets(line, sizeof line, file);)
			*ARRAY_APPEND(&list->pids) = (pid_t)strtol(line, NULL, 10);
	}
}
