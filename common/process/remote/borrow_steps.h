/* Shared by borrow.c, which takes a thread and gives it back, and borrow_call.c, which runs it in between. */
#pragma once

#include "common/process/remote/borrow.h"

enum { CALL_WAIT_MS = 5000 };

bool borrow_is_at(const struct borrowed *borrowed, enum stop stop, enum stub_place place);

/* Runs the stub's own code up to one of its system calls. */
bool borrow_run_to(struct borrowed *borrowed, enum stub_place place);

bool borrow_store_state(const struct borrowed *borrowed);

/* Always false: says why the thread no longer answers. */
bool borrow_fail_lost(const struct borrowed *borrowed, struct error *err);
