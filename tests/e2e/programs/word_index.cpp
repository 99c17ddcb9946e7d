// Ordinary C++ that allocates through many layers of templates, lambdas and inlined calls.
#include <algorithm>
#include <cstdio>
#include <functional>
#include <map>
#include <memory>
#include <regex>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

namespace
{
struct Entry {
	std::vector<int> lines;
	std::shared_ptr<std::string> context;
};

std::vector<std::string> split_words(const std::string &line)
{
	static const std::regex word("[[:alpha:]]+(?:'(s|t|ll))?|\\d{1,4}");
	std::vector<std::string> words;
	std::transform(std::sregex_iterator(line.begin(), line.end(), word), std::sregex_iterator(),
		       std::back_inserter(words), [](const std::smatch &match) { return match.str(); });
	return words;
}
} // namespace

namespace text
{
class Index
{
      public:
	void add(const std::string &line, int number);
	std::string summary() const;

      private:
	std::unordered_map<std::string, Entry> entries;
};

void Index::add(const std::string &line, int number)
{
	std::function<void(const std::string &)> note = [this, line, number](const std::string &word) {
		entries[word].lines.push_back(number);
		entries[word].context = std::make_shared<std::string>(line);
	};
	for (const auto &word : split_words(line))
		note(word);
}

std::string Index::summary() const
{
	std::multimap<size_t, std::string> by_count;
	for (const auto &entry : entries)
		by_count.emplace(entry.second.lines.size(), entry.first + " in " + *entry.second.context);
	std::ostringstream out;
	for (const auto &row : by_count)
		out << row.first << ' ' << row.second << '\n';
	return out.str();
}
} // namespace text

int main()
{
	text::Index index;
	for (int number = 0; number < 20; number++)
		index.add("it's line " + std::to_string(number) + " of an uncharacteristically short text", number);
	return std::puts(index.summary().c_str()) < 0;
}
