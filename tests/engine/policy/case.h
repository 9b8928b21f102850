/*
 * Reads test cases from text. A case is a command, lines of input, `----`, and the one line that
 * the command should print. Blank lines and those that begin with `#` are skipped.
 *
 * A line has a few words by position, and then attributes: `name=number`, or `name` for `name=1`.
 * An input line with `times=3` stands for three, whose first words get the suffixes 1, 2 and 3.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define LINE_WORDS_MAX 10
#define WORD_SIZE 32
#define CASE_LINES_MAX 320
#define TEXT_SIZE 256

struct line {
	char words[LINE_WORDS_MAX][WORD_SIZE];
	bool used[LINE_WORDS_MAX];
	size_t count;
	unsigned number; /* in the file */
	unsigned copy;   /* from 1 if it has `times`, else 0 */
};

struct text_case {
	struct line command, lines[CASE_LINES_MAX];
	size_t count;
	char expected[TEXT_SIZE];
};

/* False at the end of the file. `line_number` counts on from call to call. */
bool case_read(FILE *file, unsigned *line_number, struct text_case *ret);

/* Fails the test if any word was never asked for, as a misspelt attribute is not. */
void case_assert_all_used(const struct text_case *text);

const char *line_word(struct line *line, size_t position);
uint64_t line_number_at(struct line *line, size_t position);
uint64_t line_attribute(struct line *line, const char *name, uint64_t fallback);

/* Prints the first words of those input lines, each after a space, with `A1..A3` for a series. */
void case_print_names(const struct text_case *text, const size_t *lines, size_t count, FILE *out);
