/* ranges.c - makes each kind of NVTX range, and prints the depths that its pushes and pops give. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>

static nvtxEventAttributes_t event(nvtxMessageType_t type, nvtxMessageValue_t message)
{
	return (nvtxEventAttributes_t){ .version = NVTX_VERSION,
					.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
					.messageType = type,
					.message = message };
}

static void show(int depth)
{
	printf("%d\n", depth);
}

static void *end_elsewhere(void *range)
{
	show(nvtxRangePop());
	nvtxRangeEnd(*(nvtxRangeId_t *)range);
	return NULL;
}

static void use_default_domain(void)
{
	nvtxEventAttributes_t ascii =
		event(NVTX_MESSAGE_TYPE_ASCII, (nvtxMessageValue_t){ .ascii = "ex" });
	nvtxEventAttributes_t silent = event(NVTX_MESSAGE_UNKNOWN, (nvtxMessageValue_t){ 0 });
	nvtxRangeId_t range = nvtxRangeStartA("handed over");
	pthread_t thread;

	show(nvtxRangePushA("outer"));
	show(nvtxRangePushW(L"wide \u00e9\u4e2d\U0001F600"));
	show(nvtxRangePushEx(&ascii));
	pthread_create(&thread, NULL, end_elsewhere, &range);
	pthread_join(thread, NULL);
	for (int i = 0; i < 4; i++)
		show(nvtxRangePop());
	nvtxRangeEnd(nvtxRangeStartW(L"started wide"));
	nvtxRangeEnd(nvtxRangeStartEx(&silent));
	nvtxMarkA("no range");
}

static void use_domains(void)
{
	nvtxDomainHandle_t io = nvtxDomainCreateA("io"), net = nvtxDomainCreateW(L"net");
	nvtxEventAttributes_t read =
		event(NVTX_MESSAGE_TYPE_REGISTERED,
		      (nvtxMessageValue_t){ .registered = nvtxDomainRegisterStringA(io, "read") });
	nvtxEventAttributes_t send = event(
		NVTX_MESSAGE_TYPE_REGISTERED,
		(nvtxMessageValue_t){ .registered = nvtxDomainRegisterStringW(net, L"send") });
	nvtxEventAttributes_t wide =
		event(NVTX_MESSAGE_TYPE_UNICODE, (nvtxMessageValue_t){ .unicode = L"open" });

	show(nvtxDomainRangePushEx(io, &read));
	show(nvtxDomainRangePushEx(net, &send));
	show(nvtxDomainRangePop(nvtxDomainCreateA("io")));
	nvtxDomainRangeEnd(io, nvtxDomainRangeStartEx(io, &wide));
	show(nvtxDomainRangePop(net));
	nvtxDomainDestroy(io);
}

int main(void)
{
	use_default_domain();
	use_domains();
	return 0;
}
