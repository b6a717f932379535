defaults: [baseline_schema, _self_]
name: forest
estimator: forest
