// build: -l:libglib-2.0.so.0
/* Takes 4 MB of GLib's small objects and frees them all. Prints GLib's minor version. */
#include <stdio.h>

extern const unsigned glib_minor_version;
void *g_slice_alloc(size_t bytes);
void g_slice_free1(size_t bytes, void *object);

enum { COUNT = 62500, BYTES = 64 };

static void *objects[COUNT];

int main(void)
{
	for (int i = 0; i < COUNT; i++)
		objects[i] = g_slice_alloc(BYTES);
	for (int i = 0; i < COUNT; i++)
		g_slice_free1(BYTES, objects[i]);
	printf("%u\n", glib_minor_version);
	return 0;
}
