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

struct unit {
	const char *spellings;
	uint64_t factor;
};

/* The number is `whole + fraction / scale`, times `factor`. */
struct quantity {
	wide_t whole, fraction;
	uint64_t scale;
	uint64_t factor; /* 0: it has no unit */
};

static bool parse_quantity(const char *text, const struct unit *units, struct quantity *quantity)
{
	struct quantity q = { .scale = 1 };
	bool digits = false;

	for (text = skip_blanks(text); is_digit(*text) && q.whole <= SIZE_MAX;
	     text++, digits = true)
		q.whole = q.whole * 10 + (unsigned)(*text - '0');
	if (*text == '.')
		for (text++; is_digit(*text) && q.scale < MAX_SCALE; text++, digits = true) {
			q.fraction = q.fraction * 10 + (unsigned)(*text - '0');
			q.scale *= 10;
		}
	for (; units->spellings; units++)
		if (rgc_parse_word(text, units->spellings))
			q.factor = units->factor;
	*quantity = q;
	return digits && (q.factor || !*skip_blanks(text));
}

static bool parse_infinity(const char *text, size_t *value)
{
	if (!rgc_parse_word(text, "inf infinite infinity unlimited"))
		return false;
	*value = SIZE_MAX;
	return true;
}

static int store(wide_t total, size_t *value)
{
	if (total > SIZE_MAX)
		return -EINVAL;
	*value = (size_t)total;
	return 0;
}

int rgc_parse_size(const char *text, size_t *value)
{
	static const struct unit units[] = {
		{ "b byte bytes", 1 },
		{ "k kb ki kib", UINT64_C(1) << 10 },
		{ "m mb mi mib", UINT64_C(1) << 20 },
		{ "g gb gi gib", UINT64_C(1) << 30 },
		{ "t tb ti tib", UINT64_C(1) << 40 },
		{ "p pb pi pib", UINT64_C(1) << 50 },
		{ NULL, 0 },
	};
	struct quantity q;

	if (parse_infinity(text, value))
		return 0;
	/* Without a unit, "1.000" might be one or a thousand. */
	if (!parse_quantity(text, units, &q) || (q.factor <= 1 && q.scale > 1))
		return -EINVAL;
	q.factor = q.factor ? q.factor : 1;
	return store(q.whole * q.factor + q.fraction * q.factor / q.scale, value);
}

int rgc_parse_ms(const char *text, size_t *value)
{
	static const struct unit units[] = {
		{ "ms msec millisecond milliseconds", 1 },
		{ "s sec secs second seconds", 1000 },
		{ "m min mins minute minutes", 60000 },
		{ "h hr hrs hour hours", 3600000 },
		{ "d day days", 86400000 },
		{ NULL, 0 },
	};
	struct quantity q;

	if (parse_infinity(text, value))
		return 0;
	if (!parse_quantity(text, units, &q) || !q.factor)
		return -EINVAL;
	return store(q.whole * q.factor + (q.fraction * q.factor + q.scale - 1) / q.scale, value);
}
