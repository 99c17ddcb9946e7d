#include "common/base/json_writer.h"

#include <inttypes.h>

#include "common/base/escape.h"

enum { INDENT = 2 };

static bool begin_member(struct json_writer *json, const char *key)
{
	if (!json->file)
		return false;
	bool spread = json->depth > 0 && json->depth <= json->spread_depth;
	if (json->has_member)
		fputs(spread ? "," : ", ", json->file);
	if (spread)
		fprintf(json->file, "\n%*s", INDENT * json->depth, "");
	if (key)
		fprintf(json->file, "\"%s\": ", key);
	json->has_member = true;
	return true;
}

void json_open(struct json_writer *json, const char *key, char bracket)
{
	if (!begin_member(json, key))
		return;
	putc(bracket, json->file);
	json->depth++;
	json->has_member = false;
}

void json_close(struct json_writer *json, char bracket)
{
	if (!json->file)
		return;
	if (json->depth-- <= json->spread_depth && json->has_member)
		fprintf(json->file, "\n%*s", INDENT * json->depth, "");
	putc(bracket, json->file);
	json->has_member = true;
}

void json_unsigned(struct json_writer *json, const char *key, uint64_t value)
{
	if (begin_member(json, key))
		fprintf(json->file, "%" PRIu64, value);
}

void json_signed(struct json_writer *json, const char *key, int64_t value)
{
	if (begin_member(json, key))
		fprintf(json->file, "%" PRId64, value);
}

void json_decimal(struct json_writer *json, const char *key, double value, int decimals)
{
	if (begin_member(json, key))
		fprintf(json->file, "%.*f", decimals, value);
}

void json_bool(struct json_writer *json, const char *key, bool value)
{
	if (begin_member(json, key))
		fputs(value ? "true" : "false", json->file);
}

void json_text(struct json_writer *json, const char *key, const char *text)
{
	if (begin_member(json, key))
		write_json_string(json->file, text);
}

void json_address(struct json_writer *json, const char *key, uint64_t address)
{
	if (!begin_member(json, key))
		return;
	if (address)
		fprintf(json->file, "\"0x%" PRIx64 "\"", address);
	else
		fputs("null", json->file);
}
