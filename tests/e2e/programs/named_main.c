// Linked with named_library.c into one program.
#include <stddef.h>

int entry(size_t bytes);

int main(int argc, char **argv)
{
	return entry(4299 + argc) || !argv[0];
}
