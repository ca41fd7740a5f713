/* Launches through the simulated driver until it is ended. The probes see calls that fail, too. */
#include <cuda.h>
#include <unistd.h>

static __attribute__((noinline)) void launch_one(void)
{
	cuLaunchKernel(NULL, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
	usleep(1000);
}

int main(void)
{
	for (;;)
		launch_one();
}
