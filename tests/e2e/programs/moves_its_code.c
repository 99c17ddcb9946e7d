/* Moves its code to a file in memory, as programs do to get huge pages. Its child then leaks 7000 bytes. */
#define _GNU_SOURCE
#include <link.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites.h"

LEAKS(in_moved_code, 7000)

static int move_code(struct dl_phdr_info *program, size_t size, void *unused)
{
	(void)size, (void)unused;
	uintptr_t page_mask = getpagesize() - 1;
	for (const ElfW(Phdr) *segment = program->dlpi_phdr; segment < program->dlpi_phdr + program->dlpi_phnum;
	     segment++) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		uintptr_t start = program->dlpi_addr + segment->p_vaddr;
		char *pages = (char *)(start & ~page_mask);
		ssize_t bytes = (ssize_t)(((start & page_mask) + segment->p_memsz + page_mask) & ~page_mask);
		int fd = memfd_create("code", 0);
		REQUIRE(write(fd, pages, bytes) == bytes);
		REQUIRE(mmap(pages, bytes, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fd, 0) == pages);
	}
	return 1;
}

int main(void)
{
	dl_iterate_phdr(move_code, NULL);
	if (fork() == 0)
		in_moved_code();
	else
		wait(NULL);
	return 0;
}
