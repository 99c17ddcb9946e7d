/* Uses heaptrack_api.h. Right answer, as calls / leaked bytes: make_arena 1 / 4096, from_pool 10 / 320, grow 1 / 64,
 * before_pause 1 / 0, while_paused 0 / 0, after_resume 1 / 30. */
#include <heaptrack_api.h>

#include "sites.h"

LEAKS(make_arena, 4096)
LEAKS(before_pause, 10)
LEAKS(while_paused, 20)
LEAKS(after_resume, 30)

OWN_FRAME void from_pool(char *block)
{
	heaptrack_report_alloc(block, 40);
}

OWN_FRAME void grow(char *block, char *larger)
{
	heaptrack_report_realloc(block, 64, larger);
}

const char *__lsan_default_suppressions(void)
{
	return "leak:no_such_function\nleak:nor_this_one\n";
}

int main(void)
{
	make_arena();
	char *arena = sink;
	for (int i = 0; i < 10; i++)
		from_pool(arena + 64 * i);
	heaptrack_report_free(arena + 64);
	grow(arena + 128, arena + 1024);
	before_pause();
	heaptrack_report_pause();
	free(sink);
	while_paused();
	heaptrack_report_resume();
	heaptrack_report_mark("resumed\nagain");
	after_resume();
	return 0;
}
