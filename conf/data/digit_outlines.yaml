name: digit_outlines
builtin: digit_outlines
