name: breast_cancer
builtin: breast_cancer
