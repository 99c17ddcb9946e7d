/* Reports a pool's block of more than 128 TiB. Right answer: small 1 call / 10 leaked, and a warning. */
#include "heaptrack_api.h"
#include "sites.h"

LEAKS(small, 10)

int main(void)
{
	static char pool;
	heaptrack_report_alloc(&pool, (1UL << 47) + 5000000);
	small();
	return 0;
}
