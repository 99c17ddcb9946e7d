/* Runs the shape that the argument names. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shapes.h"

int main(int argc, char **argv)
{
	static const struct shape *const lists[] = { leaking_shapes, healthy_shapes, attached_shapes, held_out_shapes,
						     NULL };
	srandom(argc > 2 ? strtoul(argv[2], NULL, 10) : 1);
	for (size_t i = 0; argc > 1 && lists[i]; i++) {
		for (const struct shape *shape = lists[i]; shape->name; shape++) {
			if (strcmp(argv[1], shape->name) == 0) {
				shape->run();
				return 0;
			}
		}
	}
	fputs("usage: shapes NAME [SEED]\n", stderr);
	return 2;
}
