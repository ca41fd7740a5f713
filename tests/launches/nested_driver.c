/* nested_driver.c - a libcuda whose entry points call, and jump to, each other. It runs nothing. */
#define SHAPE_PARAMETERS                                                                           \
	void *f, unsigned int gx, unsigned int gy, unsigned int gz, unsigned int bx,               \
		unsigned int by, unsigned int bz, unsigned int shared, void *stream, void **args
#define SHAPE f, gx, gy, gz, bx, by, bz, shared, stream, args

static volatile unsigned long work;

/* Two entry points end in a jump here, which does not make one the other's. */
static __attribute__((noipa)) int finish(const void *a, const void *b)
{
	work += (unsigned long)a + (unsigned long)b;
	return 0;
}

int cuLaunchKernelEx(const void *config, void *f, void **args, void **extra)
{
	return finish(config, f) + finish(args, extra);
}

/* A jump through the PLT. */
int cuLaunchKernelEx_ptsz(const void *config, void *f, void **args, void **extra)
{
	return cuLaunchKernelEx(config, f, args, extra);
}

int cuLaunchKernel(SHAPE_PARAMETERS, void **extra)
{
	unsigned long config[8] = { gx, gy, gz, bx, by, bz, shared, (unsigned long)stream };

	return cuLaunchKernelEx(config, f, args, extra);
}

/* Two calls deep. */
int cuLaunchKernel_ptsz(SHAPE_PARAMETERS, void **extra)
{
	return cuLaunchKernel(SHAPE, extra) + 1;
}

int cuLaunchCooperativeKernel(SHAPE_PARAMETERS)
{
	return cuLaunchKernel(SHAPE, 0) + 2;
}

int cuLaunchCooperativeKernel_ptsz(SHAPE_PARAMETERS)
{
	return cuLaunchCooperativeKernel(SHAPE);
}

int cuGraphLaunch(void *graph, void *stream)
{
	return finish(graph, stream);
}

int cuGraphLaunch_ptsz(void *graph, void *stream)
{
	return finish(stream, graph);
}
