/* Frames are not inferred on this processor. A walk follows the frame pointer through code that has no table, and the
 * recording says that frames may be missing. */
#include "common/process/inferred_frame.h"

bool inferred_code_follows_call(UNUSED const struct inferred_code *code, UNUSED uint64_t address)
{
	return false;
}

enum inference frame_infer(UNUSED const struct inferred_code *code, UNUSED uint64_t pc, UNUSED bool follows_call,
			   UNUSED struct inferred_frame *frame)
{
	return INFERENCE_FAILED;
}

bool frame_infer_from_start(UNUSED const struct inferred_code *code, UNUSED uint64_t function, UNUSED uint64_t pc,
			    UNUSED struct inferred_frame *frame)
{
	return false;
}
