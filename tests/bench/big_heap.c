/* Usage: big_heap list|web COUNT [dump]. Builds COUNT blocks, prints READY and waits for the end of its input; with
 * `dump`, prints the same graph as a Ruby heap dump instead. Each node of a web also points to a random older one. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct link {
	struct link *previous, *other;
	long number;
};

struct link *volatile newest;

static long other_of(long number, int is_web)
{
	return is_web ? random() % number : number - 1;
}

static long ruby_address(long number)
{
	return 0x7f0000000000 + 40 * number;
}

static void print_dump(long count, int is_web)
{
	printf("{\"type\":\"ROOT\", \"root\":\"vm\", \"references\":[\"%#lx\"]}\n", ruby_address(count - 1));
	printf("{\"address\":\"%#lx\", \"type\":\"CLASS\", \"name\":\"Link\", \"memsize\":600}\n", ruby_address(0));
	for (long number = 1; number < count; number++)
		printf("{\"address\":\"%#lx\", \"type\":\"OBJECT\", \"class\":\"%#lx\", \"ivars\":3, "
		       "\"references\":[\"%#lx\", \"%#lx\"], \"file\":\"/srv/app/models/link.rb\", \"line\":%ld, "
		       "\"method\":\"new\", \"generation\":%ld, \"memsize\":40, \"flags\":{\"wb_protected\":true}}\n",
		       ruby_address(number), ruby_address(0), ruby_address(number - 1),
		       ruby_address(other_of(number, is_web)), number % 100, number / 100000);
}

static void build_heap(long count, int is_web)
{
	struct link **links = calloc(count, sizeof *links);
	for (long number = 0; links && number < count; number++) {
		newest = links[number] = calloc(1, sizeof(struct link));
		if (!newest)
			abort();
		if (number)
			*newest = (struct link){ links[number - 1], links[other_of(number, is_web)], number };
	}
	free(links);
	puts("READY");
	fflush(stdout);
	while (getchar() != EOF)
		;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	(argc > 3 ? print_dump : build_heap)(strtol(argv[2], NULL, 10), strcmp(argv[1], "web") == 0);
	return 0;
}
