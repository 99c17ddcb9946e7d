/* Right answer: publish() keeps 1000 bytes, which it gets through a helper that is named like an allocator. */
#include <stdlib.h>

static void *volatile kept;

__attribute__((noipa)) static void *broker__malloc(size_t bytes)
{
	void *volatile block = malloc(bytes);
	return block;
}

__attribute__((noipa)) static void publish(void)
{
	kept = broker__malloc(1000);
}

int main(void)
{
	publish();
	return 0;
}
