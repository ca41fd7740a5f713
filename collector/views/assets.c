/* assets.c - the files that collector/web/build.js makes, as part of the program. */
#include <string.h>

#include "collector/views/views.h"

/* The assembler finds the file by the -I in collector/web/rules.mk. */
#define EMBED_TEXT(symbol, file)                                                                   \
	__asm__(".pushsection .rodata\n" #symbol ": .incbin \"" file "\"\n.byte 0\n.popsection");  \
	extern const char(symbol)[] __attribute__((visibility("hidden")))

EMBED_TEXT(web_index, "index.html");
EMBED_TEXT(web_script, "app.js");
EMBED_TEXT(web_style, "app.css");
EMBED_TEXT(web_report, "report.html");
EMBED_TEXT(web_openapi, "openapi.json");

static const struct asset {
	const char *path, *content_type, *text;
} assets[] = {
	{ "/", "text/html; charset=utf-8", web_index },
	{ "/app.js", "text/javascript; charset=utf-8", web_script },
	{ "/app.css", "text/css; charset=utf-8", web_style },
	{ "/api/v1/openapi.json", "application/json", web_openapi },
};

int api__asset(struct api_call *call)
{
	for (size_t i = 0; i < ARRAY_SIZE(assets); i++) {
		if (strcmp(assets[i].path, call->request->path) != 0)
			continue;
		call->content_type = assets[i].content_type;
		fputs(assets[i].text, call->out);
		return 0;
	}
	return api__fail(call, API_NOT_FOUND, "there is no file %s", call->request->path);
}

void assets__write_report(FILE *out)
{
	fputs(web_report, out);
}
