// A kernel for the CUDA runtime's own launch syntax. nvcc links that runtime statically.
__device__ float cells[64 * 256];

__global__ void relax(int rounds)
{
	float *cell = &cells[blockIdx.x * blockDim.x + threadIdx.x];
	float value = *cell;

	for (int i = 0; i < rounds; i++)
		value = value * 0.5f + 1.0f;
	*cell = value;
}

extern "C" int launch_kernel(void)
{
	relax<<<64, 256>>>(20000);
	return cudaGetLastError();
}
