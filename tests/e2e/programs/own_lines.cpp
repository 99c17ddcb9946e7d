// Each line that ends in a name leaks through code that its author would not edit, and should be blamed for it.
// The tests count on which statement is on which line.
// clang-format off
#include <cstdint>
#include <deque>
#include <functional>
#include <unordered_map>

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <x264.h>

struct Order {
	std::vector<char> body;
};

struct Session {
	std::deque<int> queue;
};

struct ByHand {
	std::vector<char> *bytes = new std::vector<char>(30000);
	~ByHand() { delete bytes; }
	ByHand() = default;
	ByHand(const ByHand &other) : bytes(new std::vector<char>(*other.bytes)) {} // written
};

struct Defaulted {
	std::vector<char> body = std::vector<char>(4000);
	Defaulted() = default;
	Defaulted(const Defaulted &) = default;
};

void *volatile kept;

int main()
{
	auto &audit = *new std::unordered_map<int, Order>;
	const Order order{ std::vector<char>(10000) };
	const ByHand original;
	const Defaulted model;
	const std::function<void()> callback = [] {
		kept = new char[7000]; // lambda
	};
	for (int i = 0; i < 10; i++) {
		x264_picture_t picture;
		audit.emplace(i, order);                                                        // copied
		kept = new Session;                                                             // constructed
		kept = new nlohmann::json(nlohmann::json::parse(R"({"a": [1, {"b": "c"}]})"));  // parsed
		kept = new std::string(fmt::format("{:>2000}", i));                             // formatted
		x264_picture_alloc(&picture, X264_CSP_I420, 320, 240);                          // large
		x264_picture_alloc(&picture, X264_CSP_I420, 160, 120);                          // small
		kept = new ByHand(original);
		kept = new Defaulted(model); // defaulted
		callback();
	}
}
