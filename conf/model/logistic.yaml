defaults: [baseline_schema, _self_]
name: logistic
estimator: logistic
options: {max_iter: 2000}
