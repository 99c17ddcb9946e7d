// build: -m32 -nostdlib -static
/* A 32-bit program that needs no 32-bit libraries. It only waits. */
void _start(void)
{
	enum { PAUSE = 29 };
	for (int result;;)
		__asm__ volatile("int $0x80" : "=a"(result) : "0"(PAUSE));
}
