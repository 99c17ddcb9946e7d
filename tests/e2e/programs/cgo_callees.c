/* The C half of cgo_callers.go. */
#include <pthread.h>
#include <stdlib.h>

void growStack(void);
void calledBack(size_t size);

static void *volatile kept;

void *plain(size_t size)
{
	return kept = malloc(size);
}

/* The goroutine's stack has moved since this was called. */
void *after_callback(size_t size)
{
	growStack();
	return kept = malloc(size);
}

void call_back(size_t size)
{
	calledBack(size);
	kept = NULL;
}

static void *thread_body(void *size)
{
	call_back((size_t)size);
	return NULL;
}

void call_back_from_thread(size_t size)
{
	pthread_t thread;
	pthread_create(&thread, NULL, thread_body, (void *)size);
	pthread_join(thread, NULL);
}

__asm__(".text\n"
	".globl through_rbx, without_tables\n"
	".type through_rbx, @function\n"
	"through_rbx: .cfi_startproc\n"
	"push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16\n"
	"mov %rsp, %rbx; .cfi_def_cfa_register rbx\n"
	"call plain@PLT\n"
	"pop %rbx; .cfi_def_cfa rsp, 8\n"
	"ret; .cfi_endproc\n"
	".size through_rbx, . - through_rbx\n"
	".type without_tables, @function\n"
	"without_tables: push %rbp; mov %rsp, %rbp\n"
	"call plain@PLT\n"
	"pop %rbp; ret\n"
	".size without_tables, . - without_tables\n");
