#include "support/repeat.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define HUNG_AFTER_S 600

/* A sanitizer ends the process without a signal. */
void __sanitizer_set_death_callback(void (*callback)(void)) __attribute__((weak));

/* Global, for the signal handler. */
static const char *program_path;
static char command[4096];
static size_t command_size;

static void print_command(void)
{
	if (write(STDERR_FILENO, command, command_size) >= 0)
		command_size = 0;
}

static void on_signal(int number)
{
	print_command();
	raise(number);
}

void repeat_init(const char *program)
{
	const struct sigaction once = { .sa_handler = on_signal, .sa_flags = SA_RESETHAND };
	const char *only = getenv("LSM_TEST");

	program_path = program;
	if (only)
		cmocka_set_test_filter(only);

	sigaction(SIGABRT, &once, NULL);
	sigaction(SIGALRM, &once, NULL);
	sigaction(SIGTERM, &once, NULL);
	if (__sanitizer_set_death_callback)
		__sanitizer_set_death_callback(print_command);
}

void repeat_begin(const char *test, const char *format, ...)
{
	char settings[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(settings, sizeof(settings), format, arguments);
	va_end(arguments);

	snprintf(command, sizeof(command), "Repeat it with:\n  LSM_TEST=%s %s %s\n", test, settings,
		 program_path);
	command_size = strlen(command);
	alarm(HUNG_AFTER_S);
}

void repeat_end(void)
{
	command_size = 0;
	alarm(0);
}

int repeat_teardown(void **state)
{
	print_command();
	repeat_end();
	return 0;
}
