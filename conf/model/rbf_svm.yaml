defaults: [baseline_schema, _self_]
name: rbf_svm
estimator: rbf_svm
