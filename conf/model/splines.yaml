defaults: [baseline_schema, _self_]
name: splines
estimator: splines
options: {max_iter: 2000}
