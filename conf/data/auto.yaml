name: auto
builtin: auto  # digits, as pixels or as outline strings to suit the model
