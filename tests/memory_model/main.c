/* Checks each scenario as the source has it, and then with each ordering that it needs weakened, which must fail. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/macros.h"
#include "tests/memory_model/scenarios.h"

struct check {
	const char *name;
	const struct scenario *(*set_up)(void);
	enum model_operation operation; /* 0 if nothing is weakened. */
	enum variable variable;
	memory_order order;
};

// clang-format off
#define AS_IT_IS(name) { #name, .set_up = scenario_of_##name }
#define WEAKENED(name, operation, variable, order) \
	{ #name ", " #operation " of " #variable " " #order, scenario_of_##name, MODEL_##operation, variable, \
	  memory_order_##order }
// clang-format on

static const struct check checks[] = {
	AS_IT_IS(tickets),
	WEAKENED(tickets, STORE, HEAD, relaxed),
	WEAKENED(tickets, LOAD, HEAD, relaxed),
	AS_IT_IS(full_lane),
	WEAKENED(full_lane, STORE, TAIL, release),
	WEAKENED(full_lane, LOAD, TAIL, acquire),
	WEAKENED(full_lane, LOAD, WAITING, acquire),
	WEAKENED(full_lane, STORE, ASLEEP, release),
	WEAKENED(full_lane, LOAD, HEAD, acquire),
	WEAKENED(full_lane, FENCE, NO_VARIABLE, acq_rel),
	AS_IT_IS(pool),
	WEAKENED(pool, STORE, POOL, relaxed),
	AS_IT_IS(detach),
	WEAKENED(detach, UPDATE, CLAIM, acq_rel),
	WEAKENED(detach, LOAD, EPOCH, acquire),
	WEAKENED(detach, UPDATE, EPOCH, acq_rel),
	WEAKENED(detach, LOAD, CLAIM, acquire),
	WEAKENED(detach, STORE, CLAIM, relaxed),
	AS_IT_IS(abandoned_claim),
	WEAKENED(abandoned_claim, FENCE, NO_VARIABLE, acquire),
	WEAKENED(abandoned_claim, FENCE, NO_VARIABLE, release),
};

static bool ends_as_it_should(const struct check *check, unsigned more_choices)
{
	printf("%s: ", check->name);
	fflush(stdout);
	pid_t child = fork();
	if (child == 0) {
		struct scenario scenario = *check->set_up();
		scenario.unusual_choices += more_choices;
		model_weaken(check->operation, scenario_variable(check->variable), check->order);
		printf("no fault in %zu runs\n", model_check(&scenario));
		fflush(stdout);
		_exit(0);
	}
	int status;
	return waitpid(child, &status, 0) == child && WIFEXITED(status) &&
	       WEXITSTATUS(status) == (check->operation ? MODEL_FAILURE_STATUS : 0);
}

/* The argument, if any, allows so many more unusual choices in a run. */
int main(int argc, char **argv)
{
	int status = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(checks); i++) {
		if (!ends_as_it_should(&checks[i], argc > 1 ? strtoul(argv[1], NULL, 10) : 0)) {
			printf("FAILED: it should have found %s\n", checks[i].operation ? "a fault" : "none");
			status = 1;
		}
	}
	return status;
}
