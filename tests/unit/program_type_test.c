#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* common/base/error.h has its own. */

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/macros.h"
#include "common/process/program_type.h"

static char path[] = "program_type_XXXXXX";

struct tiny_program {
	Elf64_Ehdr header;
	Elf64_Phdr segments[2];
	char loader[32];
};

static struct program inspect_bytes(const void *bytes, size_t length)
{
	FILE *file = fopen(path, "w");
	assert_int_equal(fwrite(bytes, 1, length, file), length);
	fclose(file);
	struct program program;
	program_inspect(path, &program);
	return program;
}

static enum program_type type_with(const char *loader, unsigned char class, uint16_t machine)
{
	struct tiny_program tiny = {
		.header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, class, ELFDATA2LSB, EV_CURRENT },
			    .e_type = ET_DYN,
			    .e_machine = machine,
			    .e_version = EV_CURRENT,
			    .e_phoff = class == ELFCLASS32 ? 0 : offsetof(struct tiny_program, segments),
			    .e_phentsize = sizeof(Elf64_Phdr),
			    .e_phnum = loader[0] ? 2 : 1 },
		.segments = { { .p_type = PT_LOAD },
			      { .p_type = PT_INTERP,
				.p_offset = offsetof(struct tiny_program, loader),
				.p_filesz = sizeof tiny.loader } },
	};
	snprintf(tiny.loader, sizeof tiny.loader, "%s", loader);
	return inspect_bytes(&tiny, sizeof tiny).type;
}

static void kinds_follow_from_the_headers(UNUSED void **state)
{
	assert_int_equal(type_with("/lib64/ld-linux-x86-64.so.2", ELFCLASS64, EM_X86_64), PROGRAM_DYNAMIC);
	assert_int_equal(type_with("/lib/ld-musl-x86_64.so.1", ELFCLASS64, EM_X86_64), PROGRAM_MUSL);
	assert_int_equal(type_with("", ELFCLASS64, EM_X86_64), PROGRAM_STATIC);
	assert_int_equal(type_with("", ELFCLASS32, EM_386), PROGRAM_32_BIT);
	assert_int_equal(type_with("", ELFCLASS64, EM_RISCV), PROGRAM_OTHER_MACHINE);
	assert_int_equal(inspect_bytes("\177ELF", 4).type, PROGRAM_UNKNOWN);
}

static void the_loader_itself_is_dynamic(UNUSED void **state)
{
	struct program program;
	program_inspect("/lib64/ld-linux-x86-64.so.2", &program);
	assert_int_equal(program.type, PROGRAM_DYNAMIC);
}

static void scripts_are_judged_by_their_interpreter(UNUSED void **state)
{
	char text[64] = "#! /bin/sh -e\n";
	struct program program = inspect_bytes(text, strlen(text));
	assert_int_equal(program.type, PROGRAM_DYNAMIC);
	assert_string_equal(program.path, "/bin/sh");
	snprintf(text, sizeof text, "#!%s\n", path);
	assert_int_equal(inspect_bytes(text, strlen(text)).type, PROGRAM_UNKNOWN);
}

static void setuid_to_oneself_is_no_privilege(UNUSED void **state)
{
	type_with("", ELFCLASS64, EM_X86_64);
	assert_int_equal(chmod(path, S_ISUID | 0700), 0);
	struct program program;
	program_inspect(path, &program);
	struct error err;
	assert_true(program_honours_preload(&program, "it", &err));
	assert_false(program_can_load_library(&program, "it", &err));
	assert_non_null(strstr(err.text, "it is statically linked"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kinds_follow_from_the_headers),
		cmocka_unit_test(the_loader_itself_is_dynamic),
		cmocka_unit_test(scripts_are_judged_by_their_interpreter),
		cmocka_unit_test(setuid_to_oneself_is_no_privilege),
	};
	close(mkstemp(path));
	int failures = cmocka_run_group_tests(tests, NULL, NULL);
	unlink(path);
	return failures;
}
