"""scikit-learn faces of the methods: columns, labels and validation."""
