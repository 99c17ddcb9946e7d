#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/process/inferred_frame.h"

#ifdef __x86_64__
#define INFER(text, follows_call, frame) infer(text, sizeof(text) - 1, follows_call, frame)

static enum inference infer(const char *bytes, size_t length, bool follows_call, struct inferred_frame *frame)
{
	const struct inferred_code code = { NULL, (uintptr_t)bytes, (uintptr_t)bytes + length };
	return frame_infer(&code, code.start, follows_call, frame);
}

static void any_bytes_are_read_within_bounds(UNUSED void **state)
{
	char bytes[64];
	struct inferred_frame frame;
	uint64_t random = 1;
	for (int round = 0; round < 20000; round++) {
		for (size_t i = 0; i < sizeof bytes; i++)
			bytes[i] = (char)((random = random * 6364136223846793005 + 1) >> 56);
		if (infer(bytes, sizeof bytes, round % 2, &frame) == INFERENCE_FOUND)
			assert_true(frame.cfa_offset >= 8 && frame.cfa_offset % 8 == 0);
	}
}

enum { RBX = 3, RBP = 6 };

static void expect_frame(const struct inferred_frame *frame, bool is_from_fp, int cfa_offset, int rbx, int rbp)
{
	assert_int_equal(frame->is_from_fp, is_from_fp);
	assert_int_equal(frame->cfa_offset, cfa_offset);
	assert_int_equal(frame->saved[RBX], rbx);
	assert_int_equal(frame->saved[RBP], rbp);
}

static void epilogues_give_the_frame(UNUSED void **state)
{
	struct inferred_frame frame;
	/* add $24, %rsp; pop %rbx; pop %rbp; ret */
	assert_int_equal(INFER("\x48\x83\xc4\x18\x5b\x5d\xc3", true, &frame), INFERENCE_FOUND);
	expect_frame(&frame, false, 48, -24, -16);
	/* lea -8(%rbp), %rsp; pop %rbx; pop %rbp; ret */
	assert_int_equal(INFER("\x48\x8d\x65\xf8\x5b\x5d\xc3", true, &frame), INFERENCE_FOUND);
	expect_frame(&frame, true, 16, -24, -16);
	/* pop %rbp; jmp to the next function; push %rbx; push %rbp; pop %rbp; pop %rbx; ret */
	assert_int_equal(INFER("\x5d\xeb\x00\x53\x55\x5d\x5b\xc3", true, &frame), INFERENCE_FOUND);
	expect_frame(&frame, false, 16, 0, -16);
	/* Interrupted before push %rbp; mov %rsp, %rbp; sub %rax, %rsp; leave; ret */
	assert_int_equal(INFER("\x55\x48\x89\xe5\x48\x29\xc4\xc9\xc3", false, &frame), INFERENCE_FOUND);
	expect_frame(&frame, false, 8, 0, 0);
}

static void a_call_that_never_returns_misleads_nobody(UNUSED void **state)
{
	struct inferred_frame frame;
	/* je past the next function; call; the next function: ret; pop %rbx; ret */
	assert_int_equal(INFER("\x74\x06\xe8\0\0\0\0\xc3\x5b\xc3", true, &frame), INFERENCE_FOUND);
	expect_frame(&frame, false, 16, -16, 0);
	/* call; the next function: push %rbx; pop %rbx; ret */
	assert_int_equal(INFER("\xe8\0\0\0\0\x53\x5b\xc3", true, &frame), INFERENCE_FAILED);
	/* mov %eax, %edi; call; the next function: ret */
	assert_int_equal(INFER("\x89\xc7\xe8\0\0\0\0\xc3", true, &frame), INFERENCE_OUTERMOST);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_bytes_are_read_within_bounds),
		cmocka_unit_test(epilogues_give_the_frame),
		cmocka_unit_test(a_call_that_never_returns_misleads_nobody),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
/* Only x86-64 has a build for musl. */
int main(void)
{
	return 0;
}
#endif
