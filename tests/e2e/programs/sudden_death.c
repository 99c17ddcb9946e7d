/* Usage: sudden_death kill|segv|abort|term|_exit|exec|return. Dies that way right after its last allocation.
 * Right answer in every mode: leak_early 1000 calls / 100000 leaked (200 ms before death),
 * leak_late 100 / 77700, last_words 1 / 123456. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *volatile sink;
static int *volatile nowhere;

__attribute__((noipa)) static void leak_early(void)
{
	sink = malloc(100);
}
__attribute__((noipa)) static void leak_late(void)
{
	sink = malloc(777);
}
__attribute__((noipa)) static void last_words(void)
{
	sink = malloc(123456);
}

int main(int argc, char **argv)
{
	const char *how = argc > 1 ? argv[1] : "return";
	for (int i = 0; i < 1000; i++)
		leak_early();
	usleep(200000);
	for (int i = 0; i < 100; i++)
		leak_late();
	last_words();
	if (!strcmp(how, "kill"))
		raise(SIGKILL);
	if (!strcmp(how, "term"))
		raise(SIGTERM);
	if (!strcmp(how, "segv"))
		*nowhere = 1;
	if (!strcmp(how, "abort"))
		abort();
	if (!strcmp(how, "_exit"))
		_exit(0);
	if (!strcmp(how, "exec"))
		execl("/bin/true", "true", (char *)NULL);
	return strcmp(how, "return") != 0;
}
