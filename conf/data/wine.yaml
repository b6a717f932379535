name: wine
builtin: wine
