#include "message.h"

#include <stdarg.h>
#include <stdio.h>

void s3_say(struct lsm_error *error, const char *format, ...)
{
	va_list arguments;

	if (!error)
		return;

	va_start(arguments, format);
	vsnprintf(error->message, sizeof(error->message), format, arguments);
	va_end(arguments);
}
