#include "analyze/print/outputs.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "analyze/export/html.h"
#include "analyze/export/pprof.h"
#include "analyze/profile/ruby_work.h"
#include "analyze/report/folded.h"
#include "analyze/report/histogram.h"
#include "analyze/report/json.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/messages.h"

enum file_output { OUTPUT_FOLDED, OUTPUT_HISTOGRAM, OUTPUT_HTML, OUTPUT_PPROF, OUTPUT_MASSIF, FILE_OUTPUTS };

static const char *path_of(enum file_output output, const struct options *options)
{
	return (const char *[]){ options->folded_path, options->histogram_path, options->html_path, options->pprof_path,
				 options->massif_path }[output];
}

static void write_output(enum file_output output, FILE *out, const struct profile *profile,
			 const struct options *options, const struct holding_paths *holders)
{
	if (output == OUTPUT_FOLDED)
		folded_write(out, profile, options->folded_cost);
	else if (output == OUTPUT_HISTOGRAM)
		histogram_write(out, profile);
	else if (output == OUTPUT_HTML)
		html_write(out, profile, &options->page_threads, options->with_source, holders);
	else if (output == OUTPUT_PPROF)
		pprof_write(out, profile, options->pprof_limits);
	else
		massif_write(out, profile, &options->massif);
}

static bool is_standard_output(const char *path)
{
	return path && (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0);
}

static size_t count_on_standard_output(const struct options *options)
{
	size_t count = 0;
	for (enum file_output output = 0; output < FILE_OUTPUTS; output++)
		count += is_standard_output(path_of(output, options));
	return count;
}

static bool is_among(const char *path, const path_list *inputs)
{
	struct stat output, input;
	if (stat(path, &output) != 0 || !S_ISREG(output.st_mode))
		return false;
	for (size_t i = 0; i < inputs->count; i++)
		if (stat(inputs->items[i], &input) == 0 && stat_is_same_file(&input, &output))
			return true;
	return false;
}

bool outputs_check(const struct options *options, struct error *err)
{
	for (enum file_output output = 0; output < FILE_OUTPUTS; output++) {
		const char *path = path_of(output, options);
		if (options->watch && (path || options->json))
			return fail(err, "--watch cannot be used with another output");
		if (path && (is_among(path, &options->paths) || is_among(path, &options->baseline_paths)))
			return fail(err, "%s is a recording to read; name another file for the output", path);
	}
	return count_on_standard_output(options) + options->json <= 1 ||
	       fail(err, "only one output can go to standard output");
}

static bool write_file(enum file_output output, const struct options *options, const struct profile *profile,
		       struct error *err)
{
	const char *path = path_of(output, options);
	AUTO(holding_paths_deinit) struct holding_paths holders = { 0 };
	if (output == OUTPUT_HTML && options->graph_path &&
	    !holding_paths_load(&holders, profile, options->graph_path, err))
		return false;
	if (is_standard_output(path)) {
		write_output(output, stdout, profile, options, &holders);
		return true;
	}
	FILE *out = fopen(path, "we");
	if (!out)
		return fail_errno(err, "cannot write %s", path);
	write_output(output, out, profile, options, &holders);
	bool written = !ferror(out);
	return (fclose(out) == 0 && written) || fail_errno(err, "cannot write %s", path);
}

static void write_text(const struct options *options, const struct profile *profile)
{
	struct text_options text = options->text;
	const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
	text.colour =
		isatty(STDOUT_FILENO) && !(no_colour && *no_colour) && !(terminal && strcmp(terminal, "dumb") == 0);
	struct winsize size;
	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
		text.width = size.ws_col;
	text_write(stdout, profile, &text);
}

static void print_warnings(const struct profile *profile)
{
	for (size_t i = 0; i < profile->notes.count; i++)
		if (profile->notes.items[i].warning)
			say_as("heaptrack-print", "warning: %s", profile->notes.items[i].text);
}

/* People get a row for each own line. The JSON and --details keep apart the places where that line's calls allocate. */
static void merge_sites(const struct options *options, struct profile *profile)
{
	if (!profile || options->details == CHOICE_YES)
		return;
	profile_merge_sites(profile);
	merge_sites(options, profile->after);
	merge_sites(options, profile->before);
}

bool outputs_check_profile(const struct options *options, const struct profile *profile, struct error *err)
{
	if (options->massif_path && !profile_only_run(profile))
		return fail(
			err,
			"-M writes one recording or run, and these files are of several runs; name the files of one");
	return true;
}

bool outputs_write(const struct options *options, struct profile *profile, struct error *err)
{
	profile_note_idle_rules(profile);
	ruby_work_add_notes(profile);
	/* The report holds the warnings too, so on a terminal they would show twice. */
	bool text = !options->json && !count_on_standard_output(options);
	if (!text || !isatty(STDOUT_FILENO))
		print_warnings(profile);
	if (options->json)
		json_write(stdout, profile,
			   &(struct json_options){ options->text.site_limit, options->budgets.items,
						   options->budgets.count });
	merge_sites(options, profile);
	for (enum file_output output = 0; output < FILE_OUTPUTS; output++)
		if (path_of(output, options) && !write_file(output, options, profile, err))
			return false;
	if (text)
		write_text(options, profile);
	return (fflush(stdout) == 0 && !ferror(stdout)) || fail_errno(err, "cannot write the report");
}
