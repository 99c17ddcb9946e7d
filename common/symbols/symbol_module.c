#include "common/symbols/symbol_module.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "common/base/cleanup.h"
#include "common/symbols/section.h"
#include "common/symbols/worker.h"

static int duplicate(int fd)
{
	return fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

struct symbol_module *symbol_module_create(const struct module_source *source)
{
	uint8_t *build_id = must_calloc(BUILD_ID_MAX_BYTES, 1);
	size_t build_id_bytes = MIN(source->build_id_bytes, BUILD_ID_MAX_BYTES);
	if (build_id_bytes)
		memcpy(build_id, source->build_id, build_id_bytes);
	struct symbol_module *module = must_calloc(1, sizeof *module);
	module->source = (struct module_source){ must_strdup(source->path), build_id, build_id_bytes,
						 duplicate(source->file_fd), duplicate(source->root_fd) };
	module->stream = -1;
	return module;
}

void symbol_module_destroy(struct symbol_module *module)
{
	symbol_module_disconnect(module);
	cleanup_close(&module->source.file_fd);
	cleanup_close(&module->source.root_fd);
	free((char *)module->source.path);
	free((uint8_t *)module->source.build_id);
	for (size_t i = 0; i < module->answers.count; i++)
		free((struct source_frame *)module->answers.items[i].items);
	free(module->answers.items);
	free(module->addresses.items);
	pair_map_deinit(&module->address_ids);
	string_table_deinit(&module->strings);
	free(module);
}

static void answer_if_hopeless(struct symbol_module *module)
{
	while (module->effort == EFFORT_NONE && symbol_module_is_waiting(module))
		*ARRAY_APPEND(&module->answers) = (struct source_frames){ 0 };
}

size_t symbol_module_ask(struct symbol_module *module, uint64_t address)
{
	uint32_t id = pair_map_get(&module->address_ids, address, 0);
	if (id)
		return id - 1;
	*ARRAY_APPEND(&module->addresses) = address;
	pair_map_set(&module->address_ids, address, 0, module->addresses.count);
	answer_if_hopeless(module);
	return module->addresses.count - 1;
}

void symbol_module_connect(struct symbol_module *module, int stream)
{
	module->stream = stream;
	module->sent_bytes = module->answers.count * sizeof(uint64_t);
}

void symbol_module_disconnect(struct symbol_module *module)
{
	cleanup_close(&module->stream);
	module->stream = -1;
	buffer_deinit(&module->received);
	module->received = (struct buffer){ 0 };
}

void symbol_module_lower_effort(struct symbol_module *module, enum module_effort effort, const char *problem)
{
	symbol_module_disconnect(module);
	module->effort = effort;
	module->problem = problem;
	answer_if_hopeless(module);
}

void symbol_module_send(struct symbol_module *module)
{
	if (!symbol_module_has_unsent(module))
		return;
	ssize_t sent =
		send(module->stream, (char *)module->addresses.items + module->sent_bytes,
		     module->addresses.count * sizeof(uint64_t) - module->sent_bytes, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent > 0)
		module->sent_bytes += sent;
}

static bool take_string(struct symbol_module *module, struct cursor *body, const char **out)
{
	const char *text;
	if (!cursor_string(body, &text))
		return false;
	uint32_t id = *text ? string_table_intern(&module->strings, text, strlen(text)) : 0;
	*out = id ? string_table_text(&module->strings, id) : NULL;
	return true;
}

static bool take_reply(struct symbol_module *module, struct cursor body, size_t frame_count)
{
	const char *problem, *aliases;
	if (!symbol_module_is_waiting(module) || frame_count > cursor_left(&body) ||
	    !take_string(module, &body, &problem) || !take_string(module, &body, &aliases))
		return false;
	if (!module->problem)
		module->problem = problem;
	AUTO_FREE struct source_frame *frames = frame_count ? must_calloc(frame_count, sizeof *frames) : NULL;
	for (size_t i = 0; i < frame_count; i++) {
		if (!cursor_copy(&body, sizeof frames[i].line, &frames[i].line) ||
		    !cursor_copy(&body, 1, &frames[i].author) || !take_string(module, &body, &frames[i].function) ||
		    !take_string(module, &body, &frames[i].file))
			return false;
	}
	*ARRAY_APPEND(&module->answers) = (struct source_frames){ TAKE(frames), frame_count, aliases };
	return true;
}

bool symbol_module_receive(struct symbol_module *module)
{
	enum { READ_BYTES = 32 << 10 };
	struct buffer *received = &module->received;
	ssize_t got = recv(module->stream, buffer_reserve(received, READ_BYTES), READ_BYTES, MSG_DONTWAIT);
	if (got <= 0)
		return got < 0 && (errno == EAGAIN || errno == EINTR);
	received->length += got;

	struct cursor rest = cursor_over(received->bytes, received->length);
	struct reply_header header;
	for (struct cursor next = rest; cursor_copy(&next, sizeof header, &header); rest = next) {
		const uint8_t *body;
		if (header.body_bytes == REPLY_NO_WORKER)
			symbol_module_lower_effort(module, EFFORT_NONE, SYMBOLS_CANNOT_START);
		if (header.body_bytes > REPLY_LIMIT_BYTES)
			return false;
		if (!cursor_take(&next, header.body_bytes, &body))
			break;
		if (!take_reply(module, cursor_over(body, header.body_bytes), header.frame_count))
			return false;
	}
	received->length = cursor_left(&rest);
	memmove(received->bytes, rest.pos, received->length);
	return true;
}
