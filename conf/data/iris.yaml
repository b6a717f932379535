name: iris
builtin: iris
