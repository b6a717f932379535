defaults: [fuzzy_schema, _self_]
name: fuzzy
