defaults: [baseline_schema, _self_]
name: boosted_trees
estimator: boosted_trees
