/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/parse.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\n\r\v\f"
#define MAX_SCALE UINT64_C(1000000000000000000)

__extension__ typedef unsigned __int128 wide_t;

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, BLANKS);
}

static int lower(char c)
{
	return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

const char *rgc_getenv(const char *name)
{
	const char *text = secure_getenv(name);

	return text && *skip_blanks(text) ? text : NULL;
}

bool rgc_parse_word(const char *text, const char *words)
{
	text = skip_blanks(text);
	while (*words) {
		size_t len = strcspn(words, " "), same = 0;

		while (same < len && lower(text[same]) == words[same])
			same++;
		if (same == len && !*skip_blanks(text + len))
			return true;
		words = skip_blanks(words + len);
	}
	return false;
}

int rgc_parse_switch(const char *text, bool *value)
{
	bool on = rgc_parse_word(text, "1 y yes on true enable enabled");

	if (!on && !rgc_parse_word(text, "0 n no off false disable disabled"))
		return -EINVAL;
	*value = on;
	return 0;
}

/* Returns the unit's power of two, or -1. */
static int parse_unit(const char *text)
{
	static const char *const units[] = {
		"b byte bytes", "k kb ki kib", "m mb mi mib",
		"g gb gi gib",	"t tb ti tib", "p pb pi pib",
	};

	if (!*skip_blanks(text))
		return 0;
	for (int i = 0; i < (int)RGC_COUNT(units); i++)
		if (rgc_parse_word(text, units[i]))
			return 10 * i;
	return -1;
}

int rgc_parse_size(const char *text, size_t *value)
{
	wide_t whole = 0, fraction = 0, total;
	uint64_t scale = 1;
	bool digits = false;
	int shift;

	if (rgc_parse_word(text, "inf infinite infinity unlimited")) {
		*value = SIZE_MAX;
		return 0;
	}
	for (text = skip_blanks(text); is_digit(*text) && whole <= SIZE_MAX; text++, digits = true)
		whole = whole * 10 + (unsigned)(*text - '0');
	if (*text == '.')
		for (text++; is_digit(*text) && scale < MAX_SCALE; text++, digits = true) {
			fraction = fraction * 10 + (unsigned)(*text - '0');
			scale *= 10;
		}
	shift = parse_unit(text);
	/* Without a unit, "1.000" might be one or a thousand. */
	if (!digits || shift < 0 || (!shift && scale > 1))
		return -EINVAL;
	total = (whole << shift) + (fraction << shift) / scale;
	if (total > SIZE_MAX)
		return -EINVAL;
	*value = (size_t)total;
	return 0;
}
