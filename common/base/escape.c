#include "common/base/escape.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "common/base/buffer.h"
#include "common/base/memory.h"

size_t utf8_character_length(const char *text, size_t available)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	if (available == 0 || bytes[0] < 0x80)
		return available > 0;
	size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > available)
		return 0;
	uint32_t code = bytes[0] & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	bool surrogate = code >= 0xd800 && code <= 0xdfff;
	return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

static bool is_control(const char *character)
{
	unsigned char first = character[0];
	return first < 0x20 || first == 0x7f || (first == 0xc2 && (unsigned char)character[1] < 0xa0);
}

char *escape_for_terminal(const char *text)
{
	struct buffer safe = { 0 };
	for (const char *end = text + strlen(text); text < end;) {
		size_t length = utf8_character_length(text, end - text);
		if (length && !is_control(text)) {
			buffer_append(&safe, text, length);
			text += length;
		} else {
			buffer_printf(&safe, "\\x%02x", (unsigned char)*text++);
		}
	}
	buffer_append(&safe, "", 1);
	return safe.bytes;
}

void write_json_string(FILE *out, const char *text)
{
	putc('"', out);
	for (const char *end = text + strlen(text); text < end;) {
		size_t length = utf8_character_length(text, end - text);
		if (!length)
			fputs("\\ufffd", out);
		else if (*text == '"' || *text == '\\')
			fprintf(out, "\\%c", *text);
		else if (is_control(text) || *text == '<')
			fprintf(out, "\\u%04x", (unsigned char)text[length - 1]);
		else
			fwrite_unlocked(text, 1, length, out);
		text += length ? length : 1;
	}
	putc('"', out);
}

char *escape_for_shell(const char *text)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
	if (*text && !text[strspn(text, plain)])
		return must_strdup(text);
	struct buffer quoted = { 0 };
	buffer_append(&quoted, "'", 1);
	for (; *text; text++)
		buffer_append(&quoted, *text == '\'' ? "'\\''" : text, *text == '\'' ? 4 : 1);
	buffer_append(&quoted, "'", 2);
	return quoted.bytes;
}
