/* Finds a control group by its path or its systemd unit, and lists its processes. Both versions of cgroups work. */
#pragma once

#include "injector/command/options.h"

/* `path` is the group's folder, or its name as /proc/PID/cgroup has it. These give a folder that the caller frees, or
 * NULL. */
char *cgroup_find(const char *path, struct error *err);
char *cgroup_find_unit(const char *unit, struct error *err);

/* Appends the processes of the group and of all groups within it. A group that is gone has none. */
void cgroup_list(const char *folder, struct pid_list *list);
