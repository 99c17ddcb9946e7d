#include "analyze/replay/player/probe.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>

#include "common/base/macros.h"
#include "common/protocol/wire.h"

enum { TRIAL_BLOCKS = 64, TRIAL_BYTES = 2000 };

static const struct link_map *file_serving(const char *function)
{
	Dl_info info;
	struct link_map *file = NULL;
	void *address = dlsym(RTLD_DEFAULT, function);
	return address && dladdr1(address, &info, (void **)&file, RTLD_DL_LINKMAP) ? file : NULL;
}

/* A library can define malloc and still leave the work to glibc, whose own books then show it. */
static bool glibc_does_the_work(void *glibc)
{
	struct mallinfo (*read_books)(void) = (struct mallinfo(*)(void))dlsym(glibc, "mallinfo");
	void *volatile blocks[TRIAL_BLOCKS];
	struct mallinfo before = read_books();
	for (size_t i = 0; i < TRIAL_BLOCKS; i++)
		blocks[i] = malloc(TRIAL_BYTES);
	struct mallinfo after = read_books();
	for (size_t i = 0; i < TRIAL_BLOCKS; i++)
		free(blocks[i]);
	return after.uordblks + after.hblkhd - before.uordblks - before.hblkhd >= TRIAL_BLOCKS * TRIAL_BYTES / 2;
}

enum probe_verdict probe_allocator(struct mailbox *mailbox)
{
	static const char *const functions[] = { "malloc", "free", "calloc", "realloc", "posix_memalign" };
	void *glibc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
	void *handle = *mailbox->library ? dlopen(mailbox->library, RTLD_LAZY | RTLD_NOLOAD) : glibc;
	struct link_map *wanted;
	if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &wanted) != 0) {
		/* Loading it now gives the reason why the loader did not. */
		const char *reason = dlopen(mailbox->library, RTLD_NOW) ? "the loader ignores LD_PRELOAD" : dlerror();
		snprintf(mailbox->failure, sizeof mailbox->failure, "%s", reason);
		return PROBE_NOT_LOADED;
	}
	for (size_t i = 0; i < ARRAY_LENGTH(functions); i++) {
		const struct link_map *server = file_serving(functions[i]);
		/* When the replay is itself being recorded, heaptrack's library comes first and passes each call on. */
		if (server == wanted || (server && strstr(server->l_name, PRELOAD_FILE_NAME)))
			continue;
		snprintf(mailbox->function, sizeof mailbox->function, "%s", functions[i]);
		snprintf(mailbox->server, sizeof mailbox->server, "%s", server ? server->l_name : "another library");
		return PROBE_OTHER_SERVES;
	}
	snprintf(mailbox->server, sizeof mailbox->server, "%s", wanted->l_name);
	return handle != glibc && glibc_does_the_work(glibc) ? PROBE_PASSES_ON : PROBE_SERVES;
}
