/* heaptrack-print, from the file to each output. The first byte picks the options. */
#include "analyze/print/inputs.h"
#include "analyze/print/outputs.h"
#include "common/base/cleanup.h"
#include "tests/fuzz/support.h"

/* The last few are followed by a second recording. */
enum { CHOICES_WITH_SECOND = 3 };

static const char *const choices[] = {
	"-n 5",
	"--json",
	"--no-index --threads --print-suppressions -s 2",
	"--details -m 0 -t 0 -T",
	"--from 10ms --to 600ms --group-by function",
	"--from one --to two --json",
	"--filter-bt-function a --group-by module -F -",
	"--group-by file -H -",
	"--html -",
	"--pprof -",
	"-M -",
	"--diff",
	"--html - --diff",
	"--json --fail-if peak>1 --file",
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char other[] = "v 10400 3\ns 4 main\ni 1 1 1\nt 1 0\na 10 1\n+ 0\nc 1\n";
	if (!size)
		return 0;
	size_t choice = data[0] % ARRAY_LENGTH(choices);
	struct fuzz_words words;
	fuzz_words_init(&words, "heaptrack-print %s %s %s",
			fuzz_packed_file_of(0, cursor_over(data + 1, size - 1)).path, choices[choice],
			fuzz_file_of(1, other, strlen(other)).path);
	words.count -= choice < ARRAY_LENGTH(choices) - CHOICES_WITH_SECOND;
	struct error err;
	AUTO(suppressions_deinit) struct suppressions suppressions = { 0 };
	AUTO(options_deinit) struct options options = { 0 };
	if (!print_options_parse(&options, words.count, words.items, &err) ||
	    !inputs_read_suppressions(&options, &suppressions, &err))
		fuzz_fail(err.text);
	options.load.suppressions = &suppressions;
	AUTO(profile_deinit) struct profile profile = { 0 };
	if (inputs_load(&options, &profile, &err))
		outputs_write(&options, &profile, &err);
	return 0;
}
