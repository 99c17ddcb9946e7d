/* Does what each line of its input says, and then answers with a line. It exits at the end of the input.
 *   hold N SIZE   allocates N blocks in hold()           release N   frees the N that have been held longest
 *   pass N        N temporary blocks in pass_through()   map BYTES   maps memory in map_pages()
 *   wander N      N temporary blocks from new stacks in wander(), and one in 1000 more that is held
 *   fill N SIZE   like hold, and touches the blocks      mark        a mark named "mark"
 *   fork          a child that holds 777 bytes in in_child(), and ends with its parent */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "heaptrack_api.h"

#define SITE __attribute__((noipa))

enum { MOST_HELD = 1 << 24, PATH_STEPS = 30 };

static void *held[MOST_HELD], *volatile sink;
static size_t held_count, released_count;

SITE static void hold(size_t size)
{
	held[held_count++] = malloc(size);
}

SITE static void pass_through(void)
{
	sink = malloc(24);
	free(sink);
}

SITE static void map_pages(size_t bytes)
{
	sink = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void turn(unsigned path, int steps, int keeps);

SITE static void left(unsigned path, int steps, int keeps)
{
	turn(path, steps, keeps);
	sink = NULL;
}

SITE static void right(unsigned path, int steps, int keeps)
{
	turn(path, steps, keeps);
	sink = NULL;
}

/* A block that is kept has the low bits of its path as its size, less 1. */
__attribute__((always_inline)) static inline void turn(unsigned path, int steps, int keeps)
{
	if (steps)
		(path >> (PATH_STEPS - steps) & 1 ? right : left)(path, steps - 1, keeps);
	else if (keeps)
		sink = malloc(1 + path % 4096);
	else
		free(sink = malloc(8));
}

SITE static void wander(int keeps)
{
	turn(random(), PATH_STEPS, keeps);
	sink = NULL;
}

SITE static void in_child(void)
{
	int gate[2];
	if (pipe(gate) != 0 || fork() != 0)
		return;
	close(gate[1]);
	sink = malloc(777);
	_exit((int)read(gate[0], gate, 1));
}

static void repeat(const char *word, size_t round, size_t size)
{
	if (strcmp(word, "hold") == 0 || strcmp(word, "fill") == 0)
		hold(size);
	if (strcmp(word, "fill") == 0)
		memset(held[held_count - 1], 1, size);
	if (strcmp(word, "release") == 0)
		free(held[released_count++]);
	if (strcmp(word, "pass") == 0)
		pass_through();
	if (strcmp(word, "wander") == 0)
		wander(0);
	if (strcmp(word, "wander") == 0 && round % 1000 == 0)
		wander(1);
}

int main(void)
{
	setlinebuf(stdout);
	printf("READY %d\n", getpid());
	for (char line[100]; fgets(line, sizeof line, stdin); puts("done")) {
		char *rest = line + strcspn(line, " \n");
		*rest++ = '\0';
		size_t count = strtoul(rest, &rest, 10), size = strtoul(rest, NULL, 10);
		if (strcmp(line, "map") == 0)
			map_pages(count);
		else if (strcmp(line, "mark") == 0)
			heaptrack_mark("mark");
		else if (strcmp(line, "fork") == 0)
			in_child();
		else
			for (size_t round = 0; round < count; round++)
				repeat(line, round, size);
	}
	return 0;
}
