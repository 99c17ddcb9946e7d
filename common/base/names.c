#include "common/base/names.h"

#include <ctype.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/memory.h"

static bool ends_with_operator(const char *name, size_t length)
{
	while (length && name[length - 1] == '<')
		length--;
	return length >= strlen("operator") && memcmp(name + length - strlen("operator"), "operator", 8) == 0;
}

/* The bracket that closes the one at `open`, or NULL. */
static const char *find_closing(const char *open)
{
	char close = *open == '<' ? '>' : ')';
	int depth = 0;
	for (const char *pos = open; *pos; pos++) {
		depth += (*pos == *open) - (*pos == close && pos[-1] != '-');
		if (depth == 0)
			return pos;
	}
	return NULL;
}

/* Arguments follow a name. That spares "<main>", "(anonymous namespace)" and Rust's "<T as Trait>". */
static bool opens_arguments(const char *name, const char *pos)
{
	if (pos == name || (*pos != '<' && *pos != '('))
		return false;
	if (ends_with_operator(name, pos - name))
		return *pos == '(';
	return isalnum((unsigned char)pos[-1]) || strchr("_>])=!", pos[-1]);
}

char *shorten_function(const char *name)
{
	char *shortened = must_strdup(name), *out = shortened;
	bool balanced = true;
	for (const char *pos = name; *pos; pos++) {
		*out++ = *pos;
		if (!balanced || !opens_arguments(name, pos))
			continue;
		const char *closing = find_closing(pos);
		if ((balanced = closing != NULL))
			*out++ = *(pos = closing);
	}
	*out = '\0';
	return shortened;
}

const char *name_without_return_type(const char *name)
{
	static const char deduced[] = "decltype (";
	const char *end =
		strncmp(name, deduced, strlen(deduced)) == 0 ? find_closing(name + strlen(deduced) - 1) : NULL;
	if (end && end[1])
		name = end + 1;
	const char *start = name;
	int depth = 0;
	for (const char *pos = name; *pos && (depth || *pos != '('); pos++) {
		if (!depth && *pos == 'o' && strncmp(pos, "operator", strlen("operator")) == 0)
			break;
		depth += (*pos == '<') - (*pos == '>');
		if (!depth && *pos == ' ')
			start = pos + 1;
	}
	return start;
}

const char *name_of_member(const char *name)
{
	static const signed char depth_changes[256] = { ['<'] = 1, ['('] = 1, ['>'] = -1, [')'] = -1 };
	if (!strchr(name, ':'))
		return NULL;
	const char *member = NULL;
	int depth = 0;
	for (const char *pos = name; *pos; pos++) {
		depth += depth_changes[(unsigned char)*pos];
		if (!depth && pos[0] == ':' && pos[1] == ':')
			member = pos + 2;
	}
	return member;
}

char *name_for_screen(const char *name)
{
	AUTO_FREE char *shortened = shorten_function(name);
	return must_strdup(strstr(shortened, "<>(") ? name_without_return_type(shortened) : shortened);
}

/* The part before the one that starts at `member`. */
static const char *enclosing_scope(const char *name, const char *member)
{
	AUTO_FREE char *scopes = must_strndup(name, member > name ? member - strlen("::") - name : 0);
	const char *last = name_of_member(scopes);
	return last ? name + (last - scopes) : name;
}

char *name_without_scopes(const char *name)
{
	AUTO_FREE char *shortened = name_for_screen(name);
	const char *start = enclosing_scope(shortened, name_of_member(shortened) ?: shortened);
	/* An inline namespace for the version, as in fmt::v9::format, does not say whose function it is. */
	if (start[0] == 'v' && isdigit((unsigned char)start[1]))
		start = enclosing_scope(shortened, start);
	return must_strdup(start);
}

static bool is_word(const char *text, const char *word)
{
	size_t length = strlen(word);
	return strncmp(text, word, length) == 0 && strchr("<:", text[length]);
}

/* Whether the only parameter is a reference to the class whose name the function's begins with. */
static bool takes_own_class(const char *name, const char *member)
{
	size_t class_length = member - strlen("::") - name;
	const char *parameter = strchr(member, '(');
	if (!parameter || strncmp(++parameter, name, class_length) != 0)
		return false;
	const char *rest = parameter + class_length;
	return strcmp(rest, " const&)") == 0 || strcmp(rest, "&&)") == 0 || strcmp(rest, "&)") == 0;
}

bool name_is_memberwise(const char *name)
{
	const char *member = name_of_member(name), *last = member ? member : name;
	if (is_word(last, "clone") || is_word(last, "default"))
		return true;
	if (!member || !takes_own_class(name, member))
		return false;
	if (strncmp(member, "operator=(", strlen("operator=(")) == 0)
		return true;
	AUTO_FREE char *constructor = must_strndup(member, strcspn(member, "(["));
	return is_word(enclosing_scope(name, member), constructor);
}
