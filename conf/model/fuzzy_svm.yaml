defaults: [svm_schema, _self_]
name: fuzzy_svm
preprocess: fuzzy
