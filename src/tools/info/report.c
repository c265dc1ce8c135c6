/* SPDX-License-Identifier: BSD-2-Clause */
#include "report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "utf8.h"

#define FACT_WIDTH 12

static struct {
	bool json;
	bool in_section;
	unsigned members, items; /* of the report, and of the open section */
	int width;
} report;

/* Values come from the environment: no byte of one may end a string or steer a terminal. */
static int put_escaped(const char *string)
{
	const unsigned char *text = (const unsigned char *)string;
	int columns = 0;

	while (*text) {
		uint32_t code;
		size_t len = rgc_utf8_decode(text, &code);

		if (!len || code < 0x20 || (code >= 0x7f && code < 0xa0))
			columns += report.json ? printf("\\u%04" PRIx32, len ? code : 0xfffd)
					       : printf("\\x%02" PRIx32, len ? code : *text);
		else if (report.json && (code == '"' || code == '\\'))
			columns += printf("\\%c", *text);
		else
			columns += (int)fwrite(text, len, 1, stdout);
		text += len ? len : 1;
	}
	return columns;
}

static void put_string(const char *text)
{
	if (!text || !*text) {
		fputs("null", stdout);
		return;
	}
	putchar('"');
	put_escaped(text);
	putchar('"');
}

static void put_line(const char *indent, const char *label, int width, const char *text)
{
	int used;

	fputs(indent, stdout);
	used = put_escaped(label);
	printf("%*s", used < width ? width - used : 1, "");
	put_escaped(text);
	putchar('\n');
}

static void end_section(void)
{
	if (report.in_section && report.json)
		fputs(report.items ? "}\n  ]" : "]", stdout);
	else if (report.in_section && !report.items)
		puts("  none");
	report.in_section = false;
	report.items = 0;
}

static void begin_member(const char *key, bool apart)
{
	end_section();
	if (report.json)
		printf("%s\n  \"%s\": ", report.members ? "," : "", key);
	else if (apart && report.members)
		putchar('\n');
	report.members++;
}

void rgc_show_begin(bool json)
{
	report.json = json;
	if (json)
		putchar('{');
}

bool rgc_show_end(void)
{
	end_section();
	if (report.json)
		puts("\n}");
	if (!fflush(stdout) && !ferror(stdout))
		return true;
	perror("regcache-info: cannot write the report");
	return false;
}

void rgc_show_fact(const char *key, const char *value)
{
	begin_member(key, report.in_section);
	if (report.json)
		put_string(value);
	else
		put_line("", key, FACT_WIDTH, value);
}

void rgc_show_section(const char *key, const char *title, int width)
{
	begin_member(key, true);
	if (report.json)
		putchar('[');
	else
		puts(title);
	report.in_section = true;
	report.width = width;
}

void rgc_show_item(const char *name, const char *summary, ...)
{
	char text[1024];
	va_list args;

	va_start(args, summary);
	vsnprintf(text, sizeof(text), summary, args);
	va_end(args);
	if (report.json) {
		printf("%s\n    {\"name\": ", report.items ? "}," : "");
		put_string(name);
		rgc_show_text("summary", text);
	} else {
		put_line("  ", name, report.width, text);
	}
	report.items++;
}

static bool begin_field(const char *key)
{
	return report.json && printf(", \"%s\": ", key);
}

void rgc_show_text(const char *key, const char *value)
{
	if (begin_field(key))
		put_string(value);
}

void rgc_show_number(const char *key, uint64_t value)
{
	if (!begin_field(key))
		return;
	if (value == UINT64_MAX)
		put_string(NULL);
	else
		printf("%" PRIu64, value);
}

void rgc_show_flag(const char *key, bool value)
{
	if (begin_field(key))
		fputs(value ? "true" : "false", stdout);
}

static void report_note(const char *key, const char *label, const char *text)
{
	if (report.json)
		rgc_show_text(key, text);
	else if (text && *text)
		put_line("      ", label, (int)strlen("problem: "), text);
}

void rgc_show_problem(const char *problem, const char *remedy)
{
	report_note("problem", "problem:", problem);
	report_note("remedy", "remedy:", remedy);
}
