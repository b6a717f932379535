defaults: [edit_schema, _self_]
name: edit
