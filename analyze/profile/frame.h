/* A frame of a stack, and whose code it is, from what heaptrack knows and from the user's --wrapper and --own. */
#pragma once

#include <stdint.h>

#include "common/base/memory.h"
#include "common/base/origin.h"

/* The module of the frame that stands at the root of a process's stacks, in a profile that is split. */
#define MODULE_OF_PROCESS "[process]"

/* What a native frame can tell about work that Ruby's VM does for itself. See ruby_work.h. */
enum { RUBY_SIGN_TRANSIENT_HEAP_JOB = 1, RUBY_SIGN_FINALIZER = 2, RUBY_SIGN_TRACER = 4, RUBY_SIGN_EVENT_HOOKS = 8 };

/* An inlined frame is a frame like any other. */
struct frame {
	const char *function;      /* "module+0xoffset" where there is no symbol. */
	const char *file, *module; /* Whole paths, or "". */
	uint32_t line;             /* 0 if unknown. */
	bool unnamed, script;      /* Without a symbol; of Ruby or Python. */
	enum author author;
	/* The profile works these out, once for each frame. */
	bool wrapper, memberwise, is_process;
	bool inside_libstdcxx; /* It has no name, and is in that library. */
	uint8_t ruby_signs;
	enum origin origin;
};

/* A --wrapper or --own option. */
struct frame_rule {
	const char *text;
	bool own;
};

typedef ARRAY(struct frame_rule) frame_rule_list;

/* Sets the fields that the profile works out, but for `is_process`. The rules may be NULL. */
void frame_classify(struct frame *frame, const frame_rule_list *rules, const char *program);

/* Whether the name of its module, without the folder, starts so. */
bool frame_is_in(const struct frame *frame, const char *module_prefix);

bool frame_matches_rule(const struct frame *frame, const struct frame_rule *rule);
