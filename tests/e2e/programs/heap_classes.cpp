// Holds 30 zoo::Cat and 12 zoo::Box<int> through the global `shelter`, loses 3 Local, prints READY and waits.
#include <cstdio>
#include <memory>
#include <thread>
#include <unistd.h>
#include <vector>

namespace zoo
{
struct Animal {
	virtual ~Animal() = default;
};

struct Cat : Animal {
	std::unique_ptr<char[]> name{ new char[200]{ "a cat called Whiskers" } };
};

template <typename Content> struct Box : Animal {
	Content content[10]{};
};
} // namespace zoo

namespace
{
struct Local : zoo::Animal {
	long padding[9]{};
};

void *volatile sink;
} // namespace

std::vector<std::unique_ptr<zoo::Animal>> shelter;

int main()
{
	shelter.reserve(42);
	for (int i = 0; i < 30; i++)
		shelter.push_back(std::make_unique<zoo::Cat>());
	for (int i = 0; i < 12; i++)
		shelter.push_back(std::make_unique<zoo::Box<int>>());
	std::thread([] {
		for (int i = 0; i < 3; i++)
			sink = new Local;
		sink = nullptr;
	}).join();
	puts("READY");
	fflush(stdout);
	pause();
}
