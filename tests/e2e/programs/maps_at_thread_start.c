/* Each thread maps a page as its first act, and some do so before pthread_create has returned. Right answer: 5000
 * pages mapped under map_page. */
#include <pthread.h>
#include <sys/mman.h>

#include "sites.h"

OWN_FRAME void *map_page(void *hint)
{
	return mmap(hint, LARGEST_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int main(void)
{
	for (int i = 0; i < 5000; i++) {
		pthread_t thread;
		REQUIRE(pthread_create(&thread, NULL, map_page, NULL) == 0 && pthread_join(thread, NULL) == 0);
	}
	return 0;
}
