/* views.h - the web page, and the routes that shape data for it. openapi.yaml has their replies. */
#ifndef LOCKSTEP_VIEWS_H
#define LOCKSTEP_VIEWS_H

#include "collector/api/api.h"

int api__asset(struct api_call *call); /* the file of the bundle that the path names */
int api__fleet(struct api_call *call);
int api__series(struct api_call *call);
int api__flame(struct api_call *call);
int api__timeline(struct api_call *call);
int api__report_page(struct api_call *call);

/* The page as one file, up to where its data and then "</body></html>" belong. */
void assets__write_report(FILE *out);

#endif
