/* What `lsmctl config` shows of each setting. */
#include "fs_settings.h"

struct report {
	const struct fs_settings *settings;
	struct options defaults, next; /* `next` is what a mount without options would have */
	const struct options *running;
	const char *given;
};

static void judge(const struct report *report, const struct option_row *row,
		  struct fs_setting *setting)
{
	bool differs = option_differs(report->running, &report->next, row);
	bool is_stored = *setting->stored;

	if (is_stored && row->storage == OPTION_APPROVED && !report->settings->is_approved) {
		setting->state = FS_SETTING_UNAPPROVED;
		is_stored = differs = false;
	}

	if (options_has_row(report->given, row)) {
		setting->source = FS_SOURCE_OPTION;
		if (is_stored && differs)
			setting->state = FS_SETTING_OVERRIDDEN;
	} else if (differs) {
		setting->state = FS_SETTING_WAITS;
		if (option_differs(report->running, &report->defaults, row))
			setting->source = FS_SOURCE_STORE;
	} else if (is_stored) {
		setting->source = FS_SOURCE_STORE;
	}
}

static int report_row(const struct report *report, const struct option_row *row, fs_setting_fn fn,
		      void *context)
{
	struct option_text value = option_format(report->running, row);
	struct option_text stored = fs_settings_value(report->settings, row->name);
	struct fs_setting setting = {
		.name = row->name,
		.value = value.text,
		.stored = row->storage == OPTION_PER_MOUNT ? "" : stored.text,
	};

	judge(report, row, &setting);
	return fn(context, &setting);
}

int fs_settings_report(const struct fs_settings *settings, const struct options *running,
		       const char *given, fs_setting_fn fn, void *context)
{
	struct report report = { .settings = settings, .given = running ? given : "" };
	struct lsm_error ignored;
	int r = 0;

	options_init(&report.defaults);
	options_init(&report.next);
	fs_settings_apply(settings, &report.next, &ignored);
	report.running = running ?: &report.next;

	FOR_EACH_OPTION(row)
		if (r >= 0 && row->help && !row->is_private &&
		    (row->storage != OPTION_PER_MOUNT || options_has_row(report.given, row)))
			r = report_row(&report, row, fn, context);
	return r;
}

int fs_setting_adopt(void *options, const struct fs_setting *setting)
{
	CLEANUP(buffer_release) struct buffer word = { 0 };
	const struct option_row *row = option_find(setting->name);
	struct lsm_error error;

	if (!row || row->storage == OPTION_PER_MOUNT)
		return 0;

	buffer_printf(&word, "%s=%s", setting->name, setting->value);
	return buffer_status(&word) ?: option_apply(options, row, (char *)word.data, &error);
}
