#include "analyze/report/runtime_switches.h"

#include <string.h>

#include "analyze/report/tables.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/format/file_format.h"

enum { TOP_ROWS = 3 };

enum runtime { RUNTIME_OTHER, RUNTIME_NODE, RUNTIME_JVM, RUNTIME_DOTNET, RUNTIME_COUNT };

enum lack { LACK_NAME, LACK_SOME_NAMES, LACK_INTERPRETED_NAME, LACK_CALLER, LACK_COUNT };

#define NODE_ADVICE \
	"JavaScript functions have no names. Run node with --perf-basic-prof --interpreted-frames-native-stack."

static const char *const advice[RUNTIME_COUNT][LACK_COUNT] = {
	[RUNTIME_OTHER] = { "Some frames are in no file, as generated code is. Have the runtime write a perf map or a jitdump.",
			    NULL, NULL, "Some stacks end in generated code. Have the runtime keep frame pointers." },
	[RUNTIME_NODE] = { NODE_ADVICE, NULL, NODE_ADVICE, NULL },
	[RUNTIME_JVM] = { "Java methods have no names. Run java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, "
			  "or run jcmd PID Compiler.perfmap before the recording ends.",
			  "Some Java methods are not in the JVM's map. If it had discarded them by then, other names may be wrong "
			  "too: run java with -XX:-MethodFlushing, and have the map written last.",
			  "Methods that were not yet compiled show as Interpreter, and a row may name their caller. Run java "
			  "with -Xcomp to name them all.",
			  "Stacks skip compiled methods or end in them, unless java runs with -XX:+PreserveFramePointer." },
	[RUNTIME_DOTNET] = { ".NET methods have no names. Run the program with DOTNET_PerfMapEnabled=1.", NULL, NULL,
			     NULL },
};

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static enum runtime runtime_of(const struct frame *frame)
{
	const char *name = path_base_name(frame->module);
	if (module_is_node(frame->module) || strcmp(name, FILE_MODULE_JAVASCRIPT) == 0)
		return RUNTIME_NODE;
	if (starts_with(name, "libjvm.") || strcmp(name, FILE_MODULE_JAVA) == 0)
		return RUNTIME_JVM;
	return starts_with(name, "libcoreclr.") ? RUNTIME_DOTNET : RUNTIME_OTHER;
}

struct survey {
	enum runtime only_runtime; /* For a stack that ends before it shows its own. */
	bool has_javascript, has_java, lacks_second_switch, may_lack_frame_pointers;
	bool lacks[RUNTIME_COUNT][LACK_COUNT];
};

static bool is_in_no_file(const struct frame *frame)
{
	return frame->unnamed && !*frame->module;
}

/* Returns whether any frame gives a reason to look at the stacks. */
static bool survey_frames(const struct profile *profile, struct survey *survey)
{
	bool has_generated = false;
	unsigned runtimes = 0;
	for (size_t i = 0; i < profile->frames.count; i++) {
		const struct frame *frame = &profile->frames.items[i];
		runtimes |= 1U << runtime_of(frame);
		has_generated |= is_in_no_file(frame) || file_module_is_generated(frame->module);
		survey->has_javascript |= strcmp(frame->module, FILE_MODULE_JAVASCRIPT) == 0;
		survey->has_java |= strcmp(frame->module, FILE_MODULE_JAVA) == 0;
	}
	for (size_t i = 0; i < profile->inputs.count; i++) {
		const char *command = profile->inputs.items[i].command;
		survey->lacks_second_switch |= strstr(command, " --perf") && !strstr(command, " --interpreted");
		survey->may_lack_frame_pointers |= !strstr(command, "+PreserveFramePointer");
	}
	runtimes &= ~(1U << RUNTIME_OTHER);
	survey->only_runtime = __builtin_popcount(runtimes) == 1 ? __builtin_ctz(runtimes) : RUNTIME_OTHER;
	return has_generated || runtimes;
}

/* V8's interpreter is part of its module, which may be stripped. Then its caller is all that shows. */
static bool is_interpreter(const struct frame *frame, const struct survey *survey)
{
	if (strcmp(frame->module, FILE_MODULE_RUNTIME) == 0 && strcmp(frame->function, "Interpreter") == 0)
		return true;
	return strstr(frame->function, "InterpreterEntryTrampoline") ||
	       (!survey->has_javascript && starts_with(frame->function, "v8::internal::Execution::Call"));
}

static void survey_stack(const struct profile *profile, uint32_t stack, struct survey *survey)
{
	enum runtime runtime = RUNTIME_OTHER;
	bool lacks[LACK_COUNT] = { 0 };
	bool has_generated = false;
	for (; stack; stack = profile->stacks.items[stack].parent) {
		const struct frame *frame = profile_stack_frame(profile, stack);
		if (frame->is_process)
			break;
		runtime = runtime ?: runtime_of(frame);
		lacks[LACK_NAME] |= is_in_no_file(frame);
		lacks[LACK_INTERPRETED_NAME] |= is_interpreter(frame, survey);
		lacks[LACK_CALLER] = is_in_no_file(frame) || file_module_is_generated(frame->module);
		has_generated |= lacks[LACK_CALLER];
	}
	runtime = runtime ?: survey->only_runtime;
	/* A compiled method that leaves the frame pointer alone is skipped without a trace. */
	if (runtime == RUNTIME_JVM)
		lacks[LACK_CALLER] = has_generated && survey->may_lack_frame_pointers;
	if (runtime == RUNTIME_JVM && survey->has_java) {
		lacks[LACK_SOME_NAMES] = lacks[LACK_NAME];
		lacks[LACK_NAME] = false;
	}
	/* With all its switches, V8 still lists neither its copy of the builtins nor some of Node's own functions. */
	if (runtime == RUNTIME_NODE && survey->has_javascript) {
		lacks[LACK_NAME] = false;
		lacks[LACK_INTERPRETED_NAME] &= survey->lacks_second_switch;
	}
	for (enum lack lack = 0; lack < LACK_COUNT; lack++)
		survey->lacks[runtime][lack] |= lacks[lack];
}

void runtime_switches_write(const struct screen *screen)
{
	const struct profile *profile = screen->profile;
	struct survey survey = { 0 };
	if (!survey_frames(profile, &survey))
		return;
	AUTO_FREE bool *is_top = must_calloc(profile->sites.count, sizeof *is_top);
	for (enum table table = 0; table < TABLE_COUNT; table++) {
		struct ranking sites =
			table_is_shown(screen, table) ? table_sites(screen, table) : (struct ranking){ 0 };
		for (size_t i = 0; i < MIN(sites.count, TOP_ROWS); i++)
			is_top[sites.items[i]] = true;
		free(sites.items);
	}
	for (size_t i = 0; i < profile->rows.count; i++)
		if (is_top[profile->rows.items[i].site])
			survey_stack(profile, profile->rows.items[i].stack, &survey);
	const char *previous = NULL;
	for (enum runtime runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
		for (enum lack lack = 0; lack < LACK_COUNT; lack++) {
			const char *text = advice[runtime][lack];
			if (!survey.lacks[runtime][lack] || !text || (previous && strcmp(previous, text) == 0))
				continue;
			fputs(previous ? "" : "\n", screen->out);
			screen_paragraph(screen, STYLE_HEADING, lack == LACK_CALLER ? "Stacks:" : "Names:", text);
			previous = text;
		}
	}
}
