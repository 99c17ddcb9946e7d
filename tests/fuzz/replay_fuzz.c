/* What heaptrack-replay reads of a recording. No call is played. */
#include "analyze/replay/survey.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct survey survey;
	struct progress progress = progress_start("fuzz", false);
	struct error err;
	survey_take(&survey, fuzz_packed_file_of(0, cursor_over(data, size)).fd, 4096, &progress, &err);
	return 0;
}
