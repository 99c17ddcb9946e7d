// build: -lunwind
/* Calls through generated code that has no frame pointer, and whose unwind table only libunwind is told of. Right
 * answer with --unwind=libunwind: calls_generated leaks 4321 bytes. */
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <stddef.h>
#include <sys/mman.h>

#include "sites.h"

struct generated {
	unsigned char code[24], cie[24], fde[32];
	int32_t table[2];
};

static const struct generated pattern = {
#ifdef __aarch64__
	/* stp x29, x30, [sp, -16]!; mov x29, 0; blr x0; ldp x29, x30, [sp], 16; ret */
	"\xfd\x7b\xbf\xa9\x1d\x00\x80\xd2\x00\x00\x3f\xd6\xfd\x7b\xc1\xa8\xc0\x03\x5f\xd6",
	{ 20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 4, 0x78, 30, 1, 0x1b, 0x0c, 31, 0 },
	{ 20, 0, 0, 0, 28, 0, 0, 0, 0xc8, 0xff, 0xff, 0xff, 20, 0, 0, 0, 0, 0x41, 0x0e, 16, 0x9d, 2, 0x9e, 1 },
#else
	/* push %rbp; xor %ebp, %ebp; call *%rdi; pop %rbp; ret */
	{ 0x55, 0x31, 0xed, 0xff, 0xd7, 0x5d, 0xc3 },
	{ 20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1 },
	{ 20, 0, 0, 0, 28, 0, 0, 0, 0xc8, 0xff, 0xff, 0xff, 7, 0, 0, 0, 0, 0x41, 0x0e, 16, 0x86, 2 },
#endif
	{ 0, offsetof(struct generated, fde) }
};

LEAKS(called_back, 4321)

OWN_FRAME void calls_generated(struct generated *generated)
{
	((void (*)(void (*)(void)))generated)(called_back);
}

int main(void)
{
	struct generated *generated =
		mmap(NULL, sizeof pattern, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(generated != MAP_FAILED);
	*generated = pattern;
	__builtin___clear_cache((char *)generated, (char *)(generated + 1));
	static unw_dyn_info_t info = { .format = UNW_INFO_FORMAT_REMOTE_TABLE };
	info.start_ip = info.u.rti.segbase = (unw_word_t)generated;
	info.end_ip = info.start_ip + sizeof generated->code;
	info.u.rti.table_data = (unw_word_t)generated->table;
	info.u.rti.table_len = sizeof generated->table / sizeof(unw_word_t);
	_U_dyn_register(&info);
	calls_generated(generated);
	return 0;
}
