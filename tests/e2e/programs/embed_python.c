/* Loads the Python library named by its argument, runs a line and unloads it, twice over. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void *volatile kept;

__attribute__((noinline)) static void after_python(void)
{
	kept = malloc(800000);
}

int main(int count, char **arguments)
{
	for (int round = 0; round < 2 && count == 2; round++) {
		void *library = dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL);
		if (!library)
			return 1;
		char code[100];
		snprintf(code, sizeof code, "def round%d(): bytearray(70000%d)\nround%d()", round, round, round);
		((void (*)(void))dlsym(library, "Py_Initialize"))();
		((int (*)(const char *))dlsym(library, "PyRun_SimpleString"))(code);
		((void (*)(void))dlsym(library, "Py_Finalize"))();
		dlclose(library);
		after_python();
	}
	return 0;
}
