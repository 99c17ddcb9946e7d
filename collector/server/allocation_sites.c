#include "collector/server/allocation_sites.h"

#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/wrappers.h"

/* A graph keeps only the innermost frames, as the recording has the whole stack. */
enum { KEPT_FRAMES = 24 };

enum site_rank { RANK_NONE, RANK_WRAPPER, RANK_CODE, RANK_SCRIPT };

struct description {
	struct buffer stack, site;
	enum site_rank rank;
	size_t frames;
	const struct module_identity
		*nameless_in; /* The module of the site and all frames since, while they lack names. */
};

static char *frame_text(const struct frame_definition *frame, const struct source_frame *source)
{
	const char *module = frame->module ? path_base_name(frame->module->path) : "";
	const char *file = source->file ? path_base_name(source->file) : NULL;
	if (!source->function)
		return must_format("%s+0x%lx", module, frame->address - (frame->module ? frame->module->bias : 0));
	if (frame->module_name && file && source->line)
		return must_format("%s:%u (%s)", file, source->line, source->function);
	if (file && source->line)
		return must_format("%s (%s:%u)", source->function, file, source->line);
	return *module ? must_format("%s (%s)", source->function, module) : must_strdup(source->function);
}

static void add_frame(struct description *description, const struct frame_definition *frame,
		      const struct source_frame *source)
{
	enum site_rank rank = RANK_CODE;
	if (frame->module_name && source->line)
		rank = RANK_SCRIPT;
	else if (source->function && (is_allocator_wrapper(source->function, source->file ? source->file : "") ||
				      is_named_like_allocator(source->function)))
		rank = RANK_WRAPPER;
	/* In a stripped library the inside of a wrapper has no names. */
	if (rank == RANK_WRAPPER && frame->module && frame->module == description->nameless_in &&
	    description->rank == RANK_CODE)
		description->rank = RANK_NONE;
	if (source->function || (rank <= description->rank && frame->module != description->nameless_in))
		description->nameless_in = NULL;
	else if (rank > description->rank)
		description->nameless_in = frame->module;
	if (rank <= description->rank && description->frames >= KEPT_FRAMES)
		return;
	AUTO_FREE char *text = frame_text(frame, source);
	if (description->frames++ < KEPT_FRAMES)
		buffer_printf(&description->stack, "%s%s", description->stack.length ? "\n" : "", text);
	if (rank > description->rank) {
		description->rank = rank;
		description->site.length = 0;
		buffer_printf(&description->site, "%s", text);
	}
}

/* Only the site and the stack are set. */
static struct node_type describe_trace(struct graph *graph, const struct stack_table *stacks, uint32_t trace)
{
	struct description description = { 0 };
	for (; trace; trace = stacks->traces.items[trace - 1].parent) {
		const struct frame_definition *frame = &stacks->frames.items[stacks->traces.items[trace - 1].frame - 1];
		struct source_frames sources = { 0 };
		if (frame->module && frame->module->symbols)
			sources = symbolizer_resolve(stacks->symbolizer, frame->module->symbols,
						     frame->address - frame->module->bias);
		if (!sources.count)
			sources = (struct source_frames){ &frame->source, 1, NULL };
		for (size_t i = 0; i < sources.count; i++)
			add_frame(&description, frame, &sources.items[i]);
	}
	struct node_type type = { .site = graph_string(graph, description.frames ? description.site.bytes : "") };
	type.stack = graph_string(graph, description.frames ? description.stack.bytes : "");
	buffer_deinit(&description.site);
	buffer_deinit(&description.stack);
	return type;
}

void add_allocation_sites(struct graph *graph, const uint32_t *traces, const struct ledger *ledger)
{
	AUTO_FREE uint32_t *type_of_trace = must_calloc(ledger->stacks.traces.count + 1, sizeof *type_of_trace);
	for (uint32_t i = 0; i < graph->object_count; i++) {
		struct node *node = &graph->nodes.items[i];
		uint32_t trace = traces[i];
		if (!type_of_trace[trace])
			type_of_trace[trace] = graph_add_type(graph, describe_trace(graph, &ledger->stacks, trace)) + 1;
		struct node_type type = graph->types.items[node->type_id];
		type.site = graph->types.items[type_of_trace[trace] - 1].site;
		type.stack = graph->types.items[type_of_trace[trace] - 1].stack;
		node->type_id = graph_add_type(graph, type);
	}
}
