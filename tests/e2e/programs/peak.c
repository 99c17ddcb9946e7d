/* The global peak, 9000000 bytes, lasts microseconds between two 100 ms idle periods.
 * site_a: 3 calls (two callers), own peak 6000000, share at the global peak 4000000, 0 leaked.
 * site_b: 2 calls, own peak 7000000, share at the global peak 5000000, 0 leaked. Prints OK. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *volatile sink;

__attribute__((noipa)) static void *site_a(size_t n)
{
	return sink = malloc(n);
}
__attribute__((noipa)) static void *site_b(size_t n)
{
	return sink = malloc(n);
}

__attribute__((noipa)) static void apart(void)
{
	void *p = site_a(6000000);
	usleep(50000);
	free(p);
	p = site_b(7000000);
	usleep(50000);
	free(p);
	sink = NULL;
}

__attribute__((noipa)) static void together(void)
{
	void *a1 = site_a(1000000), *a2 = site_a(3000000), *b = site_b(5000000);
	free(b);
	free(a2);
	free(a1);
	sink = NULL;
}

int main(void)
{
	apart();
	usleep(100000);
	together();
	usleep(100000);
	puts("OK");
	return 0;
}
