name: digits
builtin: digits
