/* The program of the README and of finding-a-leak.md. It serves requests for the seconds given, or two. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// NOLINTBEGIN(clang-analyzer-*): it leaks on purpose.
enum { CACHE_SLOTS = 64 };

static char *dictionary, *cache[CACHE_SLOTS];

static void load_dictionary(void)
{
	dictionary = memset(malloc(4000000), 'a', 4000000);
}

static void cache_reply(int request)
{
	free(cache[request % CACHE_SLOTS]);
	cache[request % CACHE_SLOTS] = strndup(dictionary, 8000);
}

static int parse_header(int request)
{
	char *header = strndup(dictionary, 2000);
	if (request % 3 == 0)
		return -1; /* The leak: an error path. */
	free(header);
	return 0;
}

int main(int argc, char **argv)
{
	load_dictionary();
	for (int request = 0; request < (argc > 1 ? atoi(argv[1]) : 2) * 1000; request++) {
		if (parse_header(request) == 0)
			cache_reply(request);
		usleep(1000);
	}
	return 0;
}
// NOLINTEND(clang-analyzer-*)
