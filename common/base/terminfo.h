/* The tarball's ncurses cannot read the system's descriptions of terminals, so it brings its own. */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/files.h"

/* Call before ncurses or libedit starts. */
static inline void terminfo_use_bundled(void)
{
	AUTO_FREE char *folder = private_file_path("terminfo");
	if (access(folder, F_OK) == 0)
		setenv("TERMINFO_DIRS", folder, 1);
}
