defaults: [svm_schema, _self_]
name: svm
