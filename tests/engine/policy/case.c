#include "case.h"

#include "support/test.h"

#include <stdlib.h>
#include <string.h>

static bool read_text(FILE *file, unsigned *line_number, char text[TEXT_SIZE])
{
	while (fgets(text, TEXT_SIZE, file)) {
		++*line_number;
		text[strcspn(text, "\n")] = 0;
		if (text[0] != 0 && text[0] != '#')
			return true;
	}
	return false;
}

static struct line split(char *text, unsigned number)
{
	struct line line = { .number = number };

	for (char *word = strtok(text, " "); word; word = strtok(NULL, " ")) {
		assert_true(line.count < LINE_WORDS_MAX && strlen(word) < WORD_SIZE);
		snprintf(line.words[line.count++], WORD_SIZE, "%s", word);
	}
	return line;
}

bool case_read(FILE *file, unsigned *line_number, struct text_case *ret)
{
	char text[TEXT_SIZE];

	if (!read_text(file, line_number, text))
		return false;
	ret->command = split(text, *line_number);
	ret->count = 0;

	while (read_text(file, line_number, text) && strcmp(text, "----") != 0) {
		struct line line = split(text, *line_number);
		uint64_t times = line_attribute(&line, "times", 1);

		line_word(&line, 0);
		for (unsigned copy = 1; copy <= times; copy++) {
			assert_true(ret->count < CASE_LINES_MAX);
			line.copy = times > 1 ? copy : 0;
			ret->lines[ret->count++] = line;
		}
	}
	assert_true(read_text(file, line_number, ret->expected));
	return true;
}

static void assert_line_used(const struct line *line)
{
	for (size_t i = 0; i < line->count; i++)
		if (!line->used[i])
			fail_msg("line %u: unknown word %s", line->number, line->words[i]);
}

void case_assert_all_used(const struct text_case *text)
{
	assert_line_used(&text->command);
	for (size_t i = 0; i < text->count; i++)
		assert_line_used(&text->lines[i]);
}

const char *line_word(struct line *line, size_t position)
{
	assert_true(position < line->count);
	line->used[position] = true;
	return line->words[position];
}

static uint64_t parse_number(const struct line *line, const char *digits)
{
	char *end;
	uint64_t number = strtoull(digits, &end, 10);

	if (end == digits || *end != 0)
		fail_msg("line %u: %s is no number", line->number, digits);
	return number;
}

uint64_t line_number_at(struct line *line, size_t position)
{
	return parse_number(line, line_word(line, position));
}

uint64_t line_attribute(struct line *line, const char *name, uint64_t fallback)
{
	size_t size = strlen(name);

	for (size_t i = 1; i < line->count; i++) {
		const char *word = line->words[i];

		if (strcspn(word, "=") == size && strncmp(word, name, size) == 0) {
			line->used[i] = true;
			return word[size] ? parse_number(line, word + size + 1) : 1;
		}
	}
	return fallback;
}

void case_print_names(const struct text_case *text, const size_t *lines, size_t count, FILE *out)
{
	for (size_t first = 0, last; first < count; first = last + 1) {
		const struct line *line = &text->lines[lines[first]];

		last = first;
		while (last + 1 < count && lines[last + 1] == lines[last] + 1 &&
		       text->lines[lines[last + 1]].number == line->number)
			last++;

		fprintf(out, " %s", line->words[0]);
		if (line->copy > 0)
			fprintf(out, "%u", line->copy);
		if (last > first)
			fprintf(out, "..%s%u", line->words[0], text->lines[lines[last]].copy);
	}
}
