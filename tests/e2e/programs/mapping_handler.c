/* A library whose signal handler keeps calling hooks, wherever the program is. The latest page stays mapped. */
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/time.h>

static void *_Atomic page;

static void map_in_handler(int number)
{
	(void)number;
	void *old =
		atomic_exchange(&page, mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	if (old)
		munmap(old, 4096);
}

void set_timer(int us)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = map_in_handler, .sa_flags = SA_RESTART }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, us }, { 0, us } }, NULL);
}
