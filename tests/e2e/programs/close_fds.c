/* Usage: close_fds DIR. Closes descriptors 3..1023, then opens DIR/own.0 .. own.15 and writes 5 bytes to each.
 * Right answer: before_close 100 calls / 10000 leaked, after_close 5000 / 1000000.
 * Prints OK if every file holds exactly "mine\n"; they must still do so after exit. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FILES = 16 };

static void *volatile sink;

__attribute__((noipa)) static void before_close(void)
{
	sink = malloc(100);
}
__attribute__((noipa)) static void after_close(void)
{
	sink = malloc(200);
}

int main(int argc, char **argv)
{
	int fds[FILES], failed = 0;
	if (argc < 2)
		return fputs("usage: close_fds DIR\n", stderr), 2;
	for (int i = 0; i < 100; i++)
		before_close();
	for (int fd = 3; fd < 1024; fd++)
		close(fd);
	for (int i = 0; i < FILES; i++) {
		char path[4096];
		snprintf(path, sizeof path, "%s/own.%d", argv[1], i);
		fds[i] = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
		if (write(fds[i], "mine\n", 5) != 5)
			return perror(path), 2;
	}
	for (int i = 0; i < 5000; i++)
		after_close();
	usleep(100000);
	for (int i = 0; i < FILES; i++) {
		struct stat st = { 0 };
		if (fstat(fds[i], &st) || st.st_size != 5 || lseek(fds[i], 0, SEEK_CUR) != 5) {
			printf("FAIL own.%d (fd %d): %lld bytes, offset %lld\n", i, fds[i], (long long)st.st_size,
			       (long long)lseek(fds[i], 0, SEEK_CUR));
			failed = 1;
		}
	}
	puts(failed ? "FAIL" : "OK");
	return failed;
}
