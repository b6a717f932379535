defaults: [fuzzy_schema, _self_]
name: closed_form
learn: false
