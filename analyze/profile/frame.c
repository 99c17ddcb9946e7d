#include "analyze/profile/frame.h"

#include <string.h>

#include "analyze/profile/suppressions.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/base/names.h"
#include "common/base/wrappers.h"
#include "common/format/file_format.h"

/* What a rule matched. The narrower match wins, so `--own libfoo --wrapper foo_alloc` works in either order. */
enum match { MATCH_NONE, MATCH_MODULE, MATCH_FILE, MATCH_FUNCTION };

/* A function is not a library's just because it takes or returns one of that library's types. */
static bool matches_function(const char *text, const struct frame *frame)
{
	bool whole = frame->script || strpbrk(text, "(<");
	if (frame->unnamed || whole)
		return !frame->unnamed && suppression_matches(text, frame->function);
	AUTO_FREE char *shortened = name_for_screen(frame->function);
	char *parameters = strstr(shortened, "()");
	if (parameters && !strstr(parameters, "::"))
		*parameters = '\0';
	return suppression_matches(text, shortened);
}

/* A plain word such as "pool" must not match all of /src/pool_test/pool.c by chance. */
static enum match match_rule(const char *text, const struct frame *frame)
{
	bool like_path = strpbrk(text, "/.") != NULL;
	if (matches_function(text, frame))
		return MATCH_FUNCTION;
	if (like_path ? suppression_matches(text, frame->file) : path_has_folder(frame->file, text))
		return MATCH_FILE;
	if (like_path ? suppression_matches(text, frame->module)
		      : module_is_shared_library(frame->module) &&
				suppression_matches(text, path_base_name(frame->module)))
		return MATCH_MODULE;
	return MATCH_NONE;
}

/* Among equal matches, the longer text wins. */
static const struct frame_rule *find_rule(const frame_rule_list *rules, const struct frame *frame, enum match *best)
{
	const struct frame_rule *found = NULL;
	*best = MATCH_NONE;
	for (size_t i = 0; rules && i < rules->count; i++) {
		const struct frame_rule *rule = &rules->items[i];
		enum match match = match_rule(rule->text, frame);
		if (match > *best || (found && match == *best && strlen(rule->text) >= strlen(found->text))) {
			found = rule;
			*best = match;
		}
	}
	return found;
}

/* `owned` is what an --own matched. It overrules the tests that are no narrower than itself. */
static enum origin native_origin(const struct frame *frame, const char *program, enum match owned)
{
	if (frame->author == AUTHOR_COMPILER || (!owned && frame->unnamed))
		return ORIGIN_FOREIGN;
	/* The exported names of a stripped program from a package say less than the library that allocated. */
	if (!owned && !*frame->file && module_is_installed(frame->module))
		return ORIGIN_FOREIGN;
	enum origin module = owned ? ORIGIN_OWN_LINE : origin_of_module(frame->module, program);
	if (!module || owned == MATCH_FILE)
		return module;
	enum origin source = origin_of_source(frame->file);
	enum origin function = source ? origin_of_function(frame->function) : ORIGIN_FOREIGN;
	enum origin place = *frame->file || owned ? ORIGIN_OWN_LINE : ORIGIN_OWN_FUNCTION;
	return MIN(MIN(module, source), MIN(function, place));
}

static enum origin generated_origin(const struct frame *frame)
{
	if (strcmp(frame->module, FILE_MODULE_RUNTIME) == 0)
		return ORIGIN_FOREIGN;
	if (strcmp(frame->module, FILE_MODULE_JAVA) == 0)
		return origin_of_java_method(frame->function);
	return origin_of_generated_code(frame->function, frame->file);
}

static uint8_t find_ruby_signs(const struct frame *frame)
{
	/* In a stripped Ruby the job itself has no name. Those two versions have no other that allocates much. */
	bool is_job = strcmp(frame->function, "transient_heap_evacuate") == 0 ||
		      (strcmp(frame->function, "rb_postponed_job_flush") == 0 &&
		       (strstr(frame->module, ".so.3.1") || strstr(frame->module, ".so.3.2")));
	return (is_job ? RUBY_SIGN_TRANSIENT_HEAP_JOB : 0) |
	       (strstr(frame->function, "finalize") ? RUBY_SIGN_FINALIZER : 0) |
	       (strcmp(path_base_name(frame->module), "objspace.so") == 0 ? RUBY_SIGN_TRACER : 0) |
	       (strcmp(frame->function, "rb_exec_event_hooks") == 0 ? RUBY_SIGN_EVENT_HOOKS : 0);
}

void frame_classify(struct frame *frame, const frame_rule_list *rules, const char *program)
{
	enum match match;
	const struct frame_rule *rule = find_rule(rules, frame, &match);
	frame->ruby_signs = frame->script ? 0 : find_ruby_signs(frame);
	frame->inside_libstdcxx = frame->unnamed && frame_is_in(frame, "libstdc++.");
	if (rule && (!rule->own || match == MATCH_FUNCTION)) {
		frame->wrapper = !rule->own;
		frame->origin = rule->own ? ORIGIN_OWN_LINE : ORIGIN_FOREIGN;
	} else if (frame->script) {
		frame->origin = !frame->line ? ORIGIN_FOREIGN : rule ? ORIGIN_OWN_LINE : origin_of_script(frame->file);
	} else if (file_module_is_generated(frame->module)) {
		frame->origin = rule ? ORIGIN_OWN_LINE : generated_origin(frame);
		frame->wrapper = !rule && strcmp(frame->module, FILE_MODULE_RUNTIME) == 0;
	} else {
		frame->origin = native_origin(frame, program, match);
		frame->memberwise = !frame->unnamed && name_is_memberwise(frame->function);
		frame->wrapper = !frame->unnamed && (is_allocator_wrapper(frame->function, frame->file) ||
						     (!frame->origin && is_named_like_allocator(frame->function)));
		if (frame->wrapper)
			frame->origin = ORIGIN_FOREIGN;
	}
}

bool frame_is_in(const struct frame *frame, const char *module_prefix)
{
	return strncmp(path_base_name(frame->module), module_prefix, strlen(module_prefix)) == 0;
}

bool frame_matches_rule(const struct frame *frame, const struct frame_rule *rule)
{
	return match_rule(rule->text, frame) != MATCH_NONE;
}
