/*
 * nvtx.c - turns NVTX ranges into actions. Every copy of NVTX in a process loads the library named
 * by NVTX_INJECTION64_PATH at its first call, and has it fill in a table of functions.
 */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "agent/inject/marks.h"
#include "agent/inject/marks_ring.h"
#include "agent/inject/system.h"
#include "common/macros.h"

#define NAME_BYTES 1024 /* longer names are cut */
#define MAX_UTF8_BYTES 4
#define STRING_BUCKETS 1024
#define REPLACEMENT_CHARACTER 0xfffd

/* A domain or a registered string. Equal texts share one, and NVTX wants them to last for good. */
struct text {
	struct text *next;
	char bytes[];
};

static struct text *texts[STRING_BUCKETS];
static const char default_domain;

static struct text *intern(const char *bytes)
{
	struct text **bucket, *first, *text;
	size_t length;

	if (!bytes)
		return NULL;
	length = strnlen(bytes, NAME_BYTES - 1);
	bucket = &texts[marks__hash(MARKS_HASH_SEED, bytes) % STRING_BUCKETS];
	first = LOAD(*bucket);
	for (;;) {
		for (text = first; text; text = text->next)
			if (!strncmp(text->bytes, bytes, length) && !text->bytes[length])
				return text;
		text = calloc(1, sizeof(*text) + length + 1);
		if (!text)
			return NULL;
		memcpy(text->bytes, bytes, length);
		text->next = first;
		if (SWAP_IF(*bucket, first, text))
			return text;
		free(text);
	}
}

/* wcstombs() would follow the program's locale, which is "C" in most. */
static const char *to_utf8(const wchar_t *wide, char out[static NAME_BYTES])
{
	static const unsigned char lead[] = { 0x00, 0xc0, 0xe0, 0xf0 };
	size_t length = 0;

	for (; wide && *wide && length + MAX_UTF8_BYTES < NAME_BYTES; wide++) {
		uint32_t code = (uint32_t)*wide;
		int more;

		if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
			code = REPLACEMENT_CHARACTER;
		more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
		out[length++] = (char)(lead[more] | code >> 6 * more);
		while (more--)
			out[length++] = (char)(0x80 | (code >> 6 * more & 0x3f));
	}
	out[length] = '\0';
	return out;
}

static const char *message_of(const nvtxEventAttributes_t *event, char buffer[static NAME_BYTES])
{
	if (!event || event->size < sizeof(*event))
		return NULL;
	switch (event->messageType) {
	case NVTX_MESSAGE_TYPE_ASCII:
		return event->message.ascii;
	case NVTX_MESSAGE_TYPE_UNICODE:
		return to_utf8(event->message.unicode, buffer);
	case NVTX_MESSAGE_TYPE_REGISTERED:
		return event->message.registered ? ((struct text *)event->message.registered)->bytes
						 : NULL;
	default:
		return NULL;
	}
}

/* "DOMAIN:message", as Nsight shows it. */
static const char *name_of(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event,
			   char buffer[static NAME_BYTES])
{
	char wide[NAME_BYTES];

	if (!domain)
		return message_of(event, buffer);
	snprintf(buffer, NAME_BYTES, "%s:%s", ((struct text *)domain)->bytes,
		 message_of(event, wide) ?: "");
	return buffer;
}

static nvtxRangeId_t domain_start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
	char buffer[NAME_BYTES];

	return lockstep_action_start(name_of(domain, event, buffer));
}

static nvtxRangeId_t start_event(const nvtxEventAttributes_t *event)
{
	return domain_start(NULL, event);
}

static nvtxRangeId_t start_wide(const wchar_t *message)
{
	char buffer[NAME_BYTES];

	return lockstep_action_start(to_utf8(message, buffer));
}

static void end(nvtxRangeId_t range)
{
	lockstep_action_stop(range);
}

static void domain_end(nvtxDomainHandle_t domain UNUSED, nvtxRangeId_t range)
{
	lockstep_action_stop(range);
}

static int domain_push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
	char buffer[NAME_BYTES];

	return marks__push(domain ? (const void *)domain : &default_domain,
			   name_of(domain, event, buffer));
}

static int push_event(const nvtxEventAttributes_t *event)
{
	return domain_push(NULL, event);
}

static int push(const char *message)
{
	return marks__push(&default_domain, message);
}

static int push_wide(const wchar_t *message)
{
	char buffer[NAME_BYTES];

	return push(to_utf8(message, buffer));
}

static int domain_pop(nvtxDomainHandle_t domain)
{
	return marks__pop(domain ? (const void *)domain : &default_domain);
}

static int pop(void)
{
	return domain_pop(NULL);
}

static nvtxDomainHandle_t create_domain(const char *name)
{
	return (nvtxDomainHandle_t)intern(name);
}

static nvtxDomainHandle_t create_wide_domain(const wchar_t *name)
{
	char buffer[NAME_BYTES];

	return create_domain(to_utf8(name, buffer));
}

static nvtxStringHandle_t register_string(nvtxDomainHandle_t domain UNUSED, const char *string)
{
	return (nvtxStringHandle_t)intern(string);
}

static nvtxStringHandle_t register_wide_string(nvtxDomainHandle_t domain, const wchar_t *string)
{
	char buffer[NAME_BYTES];

	return register_string(domain, to_utf8(string, buffer));
}

#define HOOK(id, function) [NVTX_CBID_##id] = (NvtxFunctionPointer)(function)

static const NvtxFunctionPointer core_hooks[NVTX_CBID_CORE_SIZE] = {
	HOOK(CORE_RangeStartEx, start_event), HOOK(CORE_RangeStartA, lockstep_action_start),
	HOOK(CORE_RangeStartW, start_wide),   HOOK(CORE_RangeEnd, end),
	HOOK(CORE_RangePushEx, push_event),   HOOK(CORE_RangePushA, push),
	HOOK(CORE_RangePushW, push_wide),     HOOK(CORE_RangePop, pop),
};

static const NvtxFunctionPointer domain_hooks[NVTX_CBID_CORE2_SIZE] = {
	HOOK(CORE2_DomainRangeStartEx, domain_start),
	HOOK(CORE2_DomainRangeEnd, domain_end),
	HOOK(CORE2_DomainRangePushEx, domain_push),
	HOOK(CORE2_DomainRangePop, domain_pop),
	HOOK(CORE2_DomainRegisterStringA, register_string),
	HOOK(CORE2_DomainRegisterStringW, register_wide_string),
	HOOK(CORE2_DomainCreateA, create_domain),
	HOOK(CORE2_DomainCreateW, create_wide_domain),
};

/* NVTX makes the functions that are left alone do nothing. */
static void install(const NvtxExportTableCallbacks *callbacks, NvtxCallbackModule module,
		    const NvtxFunctionPointer *hooks, unsigned int count)
{
	NvtxFunctionTable table;
	unsigned int size;

	if (!callbacks->GetModuleFunctionTable(module, &table, &size))
		return;
	for (unsigned int i = 0; i < MIN(count, size); i++)
		if (hooks[i] && table[i])
			*table[i] = hooks[i];
}

/* Returns 1 on success, as NVTX wants. */
EXPORTED int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
	const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);

	if (!callbacks || callbacks->struct_size < sizeof(*callbacks))
		return 0;
	install(callbacks, NVTX_CB_MODULE_CORE, core_hooks, ARRAY_SIZE(core_hooks));
	install(callbacks, NVTX_CB_MODULE_CORE2, domain_hooks, ARRAY_SIZE(domain_hooks));
	return 1;
}
