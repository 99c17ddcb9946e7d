// build: -rdynamic
/* Exports what a Ruby of a version yet to come would. */
#include <stdlib.h>

const int ruby_api_version[] = { 9, 0, 0 };
void *volatile kept;

int rb_profile_frames(void)
{
	abort();
}

int main(void)
{
	kept = malloc(1000);
	return 0;
}
