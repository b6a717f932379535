"""Reading and writing tables, and the column schema that a model keeps. No torch."""
