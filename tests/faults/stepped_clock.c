/* Preloaded, it moves one program's wall clock by the 64-bit seconds in the file $CLOCK_STEP. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t *step_s;

__attribute__((constructor)) static void map_step(void)
{
	int fd = open(getenv("CLOCK_STEP") ?: "", O_RDONLY | O_CLOEXEC);
	void *step = mmap(NULL, sizeof(*step_s), PROT_READ, MAP_SHARED, fd, 0);

	if (fd < 0 || step == MAP_FAILED)
		abort();
	step_s = step;
	close(fd);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *now)
{
	int result = (int)syscall(SYS_clock_gettime, clock, now);

	if (!result && clock == CLOCK_REALTIME && step_s)
		now->tv_sec += *step_s;
	return result;
}
