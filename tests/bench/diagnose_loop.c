/* diagnose_loop DIR JOB UNIX_S - looks at a job for each line of input, and prints the CPU seconds.
 */
#include <stdio.h>
#include <time.h>

#include "collector/diagnosis/diagnosis.h"
#include "common/clock.h"

int main(int argc, char **argv)
{
	struct diagnoser *diagnoser;
	struct store *store;
	char line[16];
	int err = 0;

	if (argc != 4 || store__open(argv[1], STORE_READ, &store))
		return 1;
	diagnoser = diagnoser__new(argv[2], (struct diagnosis_options){ 0 });
	while (diagnoser && !err && fgets(line, sizeof(line), stdin)) {
		struct diagnosis diagnosis;
		clock_t began = clock();

		err = diagnoser__look(diagnoser, store, strtoull(argv[3], NULL, 10) * NS_PER_S,
				      &diagnosis);
		printf("%f %s\n", (double)(clock() - began) / CLOCKS_PER_SEC,
		       verdict_state__name(diagnosis.verdict.state));
		fflush(stdout);
		diagnosis__clear(&diagnosis);
	}
	diagnoser__free(diagnoser);
	store__free(store);
	return err != 0;
}
